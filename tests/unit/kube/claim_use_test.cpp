#include "kube/kubelet/claim_use.hpp"

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::kube {
namespace {

struct ClaimScene {
  PodListing listing{.pods = {"n/first", "n/a-later"}};
  PreparedClaims records = {
      {"c1", {"c1", "n", "claim", {{"u1", "first"}}, {{"big/any", "g.0"}, {"small", "g.1", Portion::memory(2)}}}}};
  std::vector<ClaimingPod> pods;

  void list(const std::string& pod, const std::string& container = "main") {
    listing.claim_users.push_back({{"n", pod, "", container}, "claim", {"g-0", "g-1"}});
  }

  // As "GPU#number=amount pod/uid/container ...", with "; " between parts.
  std::string parts() const {
    std::vector<std::string> lines;
    for (const ClaimedPart& part : claimed_parts(listing, records, pods, {"g.0", "g.1"})) {
      std::string& line = lines.emplace_back(
          fmt::format("{}#{}={}", part.gpu, part.number, part.portion ? std::to_string(part.portion->amount) : "?"));
      for (const Holder& user : part.users) line += fmt::format(" {}/{}/{}", user.pod, user.pod_uid, user.container);
    }
    return join(lines, "; ");
  }
};

}  // namespace

TEST_CASE("a pod's claims are found by their own names") {
  const Json pod = Json::parse(R"({
    "spec": {"resourceClaims": [{"name": "a", "resourceClaimName": "named"}, {"name": "b"}, {"name": "unneeded"}],
             "initContainers": [{"name": "init", "resources": {"claims": [{"name": "a"}, {"name": "unneeded"}]}},
                                {"name": "side", "restartPolicy": "Always"}],
             "containers": [{"name": "main", "resources": {"claims": [{"name": "b", "request": "r"}]}}]},
    "status": {"resourceClaimStatuses": [{"name": "b", "resourceClaimName": "made"}, {"name": "unneeded"}],
               "extendedResourceClaimStatus": {"resourceClaimName": "extended", "requestMappings": [
                 {"containerName": "side", "requestName": "container-1-request-0"}]}}})");
  CHECK(claim_references(pod) == std::vector<ClaimReference>{{"named"},
                                                             {"made"},
                                                             {"named", "init", "", true},
                                                             {"extended", "side", "container-1-request-0"},
                                                             {"made", "main", "r"}});
  CHECK(claim_references(Json::parse(R"({"spec": {"resourceClaims": 7, "containers": [1]}})")).empty());
}

TEST_CASE("without the API server, a claim's users are those that the kubelet lists") {
  ClaimScene scene;
  CHECK(scene.parts() == "g.0#0=0 first/u1/; g.1#0=2 first/u1/");
  for (const char* pod : {"a-later", "first", "first"}) scene.list(pod);
  CHECK(scene.parts() == "g.0#0=0 first/u1/main a-later//main; g.1#0=2 first/u1/main a-later//main");
  scene.listing = {};
  CHECK(scene.parts().empty());
}

TEST_CASE("a pod's spec tells its UID, its init containers and who has which request") {
  ClaimScene scene;
  scene.list("first");
  scene.pods = {{{"n", "first", "u1"}, false, {{"claim"}, {"claim", "init", "", true}, {"claim", "main", "big"}}}};
  CHECK(scene.parts() == "g.0#0=0 first/u1/main; g.1#0=2 first/u1/init");
  scene.pods.push_back({{"n", "a-later", "u2"}, false, {{"claim"}, {"claim", "x", "small"}}});
  scene.pods.push_back({{"n", "not-admitted", "u3"}, false, {{"claim"}, {"claim", "x"}}});
  CHECK(scene.parts() == "g.0#0=0 first/u1/main; g.1#0=2 first/u1/init a-later/u2/x");
  scene.pods[0].ended = true;
  CHECK(scene.parts() == "g.0#0=0 a-later/u2/; g.1#0=2 a-later/u2/x");
  scene.pods[1].ended = true;
  CHECK(scene.parts().empty());
}

TEST_CASE("a record that is missing or may be another claim's gives no portion") {
  ClaimScene scene;
  scene.list("first");
  const std::string unknown = "g.0#0=? first//main; g.1#0=? first//main";
  SECTION("missing") {
    const PreparedClaims earlier = std::exchange(scene.records, {});
    scene.listing.claim_users[0].devices.insert("gpu-1-128");
    CHECK(scene.parts() == unknown);
    CHECK(with_listed_records({}, earlier, scene.listing) == earlier);
    CHECK(with_listed_records({}, earlier, {}).empty());
  }
  SECTION("of other devices") {
    scene.records["c1"].devices.erase(scene.records["c1"].devices.begin());
    CHECK(scene.parts() == unknown);
  }
  SECTION("one of two, until the pod tells which") {
    scene.records["c0"] = scene.records["c1"];
    scene.records["c0"].pods = {{"u0", "first"}};
    scene.records["c1"].devices.push_back({"small", "g.1", Portion::memory(5)});
    CHECK(scene.parts() == unknown);
    scene.pods = {{{"n", "first", "u1"}, false, {{"claim", "main"}}}};
    CHECK(scene.parts() == "g.0#0=0 first/u1/main; g.1#0=2 first/u1/main; g.1#1=5 first/u1/main");
  }
}

}  // namespace rocport::kube
