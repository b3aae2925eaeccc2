#include "dra/claim.hpp"
#include "dra/devices.hpp"
#include "dra/parameters.hpp"
#include "dra/slices.hpp"
#include "kube/quantity.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::dra {
namespace {

Json json_of(std::string_view text) {
  return parse_json(text, "the test");
}

// Two GPUs of 16 GiB, named "pci-a" and "pci-b".
node::NodeSnapshot two_gpus(std::string_view settings = "") {
  Inventory inventory;
  for (const std::string address : {"a", "b"}) {
    const auto index = static_cast<unsigned>(inventory.gpus.size());
    inventory.gpus.push_back({.index = index,
                              .name = stable_name(address, {}),
                              .pci_address = address,
                              .render_minor = 128 + index,
                              .vram_bytes = std::uint64_t{16} << 30,
                              .card = a_card()});
  }
  return node::judge_node(inventory, parse_settings(settings, "settings"));
}

kube::PreparedClaim claim_on_a(const std::string& uid, Portion portion) {
  return {uid, "default", uid, {{"pod-" + uid, "pod"}}, {{"gpu", "pci-a", portion}}};
}

Holding pod_on(const std::string& gpu, const std::string& pod_uid) {
  return {.holder = {.pod_uid = pod_uid}, .kubernetes = true, .gpus = {gpu}};
}

TEST_CASE("a GPU that is kept back is in no slice") {
  const auto devices = [](std::string_view settings) {
    return make_offer({std::make_shared<const node::NodeSnapshot>(two_gpus(settings))}, {}).devices.size();
  };
  CHECK(devices("pool = [{gpus = '0', offer = false}]") == devices("") - 1);
}

TEST_CASE("a quantity is read in each spelling that the API server has for a whole one") {
  CHECK(kube::parse_quantity("16Gi") == std::uint64_t{16} << 30);
  CHECK(kube::parse_quantity("1Ki") == 1024);
  CHECK(kube::parse_quantity("3k") == 3000);
  CHECK(kube::parse_quantity("2E") == 2'000'000'000'000'000'000);
  CHECK(kube::parse_quantity("12e3") == 12000);
  CHECK(kube::parse_quantity("0") == 0);
  for (const char* text : {"", "Gi", "1K", "1ki", "1500m", "1.5Gi", "-1", "16Ei", "1e99999999", "1e", "1GiB"}) {
    CAPTURE(text);
    CHECK(!kube::parse_quantity(text));
  }
}

TEST_CASE("devices mean the same after the API server has rewritten them, and not after a change") {
  const auto meaning = [](std::string_view fields) { return meaning_of(json_of(fmt::format("[{{{}}}]", fields))); };
  const std::string sent = meaning(R"("name": "a", "capacity": {"x": {"value": "1000"}}, "taints": [{"key": "k"}])");
  CHECK(sent ==
        meaning(R"("taints": [{"timeAdded": "t", "key": "k"}], "capacity": {"x": {"value": "1k"}}, "name": "a")"));
  CHECK(sent != meaning(R"("name": "a", "capacity": {"x": {"value": "1Ki"}}, "taints": [{"key": "k"}])"));
  CHECK(sent != meaning(R"("name": "a", "capacity": {"x": {"value": "1000"}})"));
  CHECK(meaning(R"("name": "1k")") != meaning(R"("name": "1000")"));
}

TEST_CASE("a pool that was left half written is written anew, whole") {
  Json devices;
  for (unsigned at = 0; at < 65; ++at) devices.push_back({{"name", std::to_string(at)}});
  std::vector<StoredSlice> stored;
  for (const Json& slice : plan_slices(devices, {}, "n").to_write) stored.push_back(read_slice(slice));
  CHECK(plan_slices(devices, stored, "n").is_empty());

  stored.at(0).generation = 5;
  const SlicePlan plan = plan_slices(devices, stored, "n");
  REQUIRE(plan.to_write.size() == 2);
  for (const Json& slice : plan.to_write) CHECK(read_slice(slice).generation == 6);

  stored.at(1).pool = "other";
  const SlicePlan anew = plan_slices(devices, stored, "n");
  CHECK(anew.to_remove == std::vector{stored.at(1).name});
  CHECK(!member(anew.to_write.at(1), "metadata").contains("resourceVersion"));
}

TEST_CASE("shares wait for a server that is 1.35 and acts as one") {
  CHECK(can_schedule_shares(json_of(R"({"major": "1", "minor": "35+"})")));
  CHECK(can_schedule_shares(json_of(R"({"major": "2", "minor": "0"})")));
  CHECK(!can_schedule_shares(json_of(R"({"major": "1", "minor": "34"})")));
  CHECK(
      !can_schedule_shares(json_of(R"({"major": "1", "minor": "36", "emulationMajor": "1", "emulationMinor": "34"})")));
  CHECK(!can_schedule_shares(Json()));
}

TEST_CASE("parameters for a request are also for its subrequests, and wrong ones are refused for any") {
  const auto config = [](std::string_view request, std::string_view parameters) {
    return json_of(fmt::format(R"([{{"requests": ["{}"], "opaque": {{"driver": "gpu.amd.com", "parameters": {}}}}}])",
                               request, parameters));
  };
  CHECK(parameters_for(config("gpu", R"({"rocm": "host"})"), "gpu/large").rocm == "host");
  CHECK(parameters_for(config("gpu/small", R"({"rocm": "host"})"), "gpu/large").rocm.empty());
  CHECK(parameters_for(config("gp", R"({"rocm": "host"})"), "gpu").rocm.empty());
  CHECK_FAILS(parameters_for(config("other", R"({"rocm": []})"), "gpu"), "rocm is '[]'");
  CHECK_FAILS(parameters_for(config("gpu", R"("host")"), "gpu"), "no object");
}

TEST_CASE("portions of two kinds never share a GPU") {
  const node::NodeSnapshot node = two_gpus();
  const std::vector<Portion> kinds = {{}, Portion::memory(2), Portion::time_slice(2), Portion::time_slice(3)};
  for (const Portion& held : kinds) {
    for (const Portion& wanted : kinds) {
      const auto conflict = find_conflict(claim_on_a("new", wanted), {{"old", claim_on_a("old", held)}}, {}, node);
      CHECK(conflict.has_value() == (held != wanted || held.is_whole()));
    }
  }
}

TEST_CASE("a container on a card that has been split anew keeps all of that card") {
  const kube::PreparedClaims prepared = {{"old", {.devices = {{.gpu = "pci-a-p3"}}}}};
  const Strangers strangers = strangers_among({pod_on("pci-a-p3", "pod")}, two_gpus(), prepared);
  REQUIRE(strangers.size() == 1);
  CHECK(strangers.begin()->gpu == "pci-a");
}

TEST_CASE("a claim of AMD's driver keeps its GPU") {
  const kube::PodListing listing{.claim_users = {{{"team", "job"}, "claim", {"gpu-2-129", "pci-a"}}}};
  CHECK(strangers_in(listing, two_gpus()) ==
        Strangers{{"pci-b", "pod team/job, which has it from another DRA driver"}});
}

TEST_CASE("a neighbour's container is not taken for that of a claim that has ended") {
  const kube::PreparedClaim old = claim_on_a("old", Portion::memory(1));
  const kube::PreparedClaims prepared = {{"old", old}, {"other", claim_on_a("other", Portion::memory(1))}};
  CHECK(!may_have_containers(old, prepared, {pod_on("pci-a", "pod-other"), pod_on("pci-b", "unknown")}));
  CHECK(may_have_containers(old, prepared, {pod_on("pci-a", "pod-old")}));
  CHECK(may_have_containers(old, prepared, {pod_on("pci-a", "unknown")}));
}

TEST_CASE("a shared GPU whose reserve leaves nothing is not offered, and one GiB has no step") {
  const auto offer = [](unsigned reserve) {
    const auto settings = fmt::format("pool = [{{gpus = '0', share = 'memory', reserve_gib = {}}}]", reserve);
    return make_offer({std::make_shared<node::NodeSnapshot>(two_gpus(settings))}, {.shares = true}).devices;
  };
  CHECK(offer(16).size() == 1);
  CHECK(offer(15)[0]["capacity"]["memory"]["requestPolicy"]["validRange"] == json_of(R"({"min": "1Gi"})"));
}

TEST_CASE("a prepared claim of version 1 is read whole, and written as it was") {
  const std::string text =
      R"({"version":1,"uid":"u","namespace":"team","name":"c","pods":{"p":"job"},"devices":[)"
      R"({"request":"a","gpu":"pci-a","gib":3,"share_id":"s","rocm":"host"},)"
      R"({"request":"b","gpu":"pci-b","slice_of":4,"group":"44"},{"request":"c","gpu":"pci-b","admin_access":true}]})"
      "\n";
  const kube::PreparedClaim claim = kube::parse_prepared_claim(text);
  CHECK(claim.devices.at(0).portion == Portion::memory(3));
  CHECK(claim.devices.at(1).portion == Portion::time_slice(4));
  CHECK(kube::prepared_claim_text(claim) == text);
  CHECK_FAILS(kube::parse_prepared_claim(R"({"version":2})"), "not of version 1");
  CHECK_FAILS(kube::parse_prepared_claim(R"({"version":1,"devices":[{"slice_of":0}]})"), "no count");
}

}  // namespace
}  // namespace rocport::dra
