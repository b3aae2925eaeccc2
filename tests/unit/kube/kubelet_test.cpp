#include "kube/kubelet/checkpoint.hpp"
#include "kube/kubelet/device_ids.hpp"
#include "tests/unit/scratch.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::kube {

TEST_CASE("a checkpoint of another shape gives no UIDs and no error") {
  for (const char* text : {"", "[1]", R"({"Data":{"PodDeviceEntries":7}})",
                           R"({"Data":{"PodDeviceEntries":[{"ResourceName":"amd.com/gpu","DeviceIDs":{"0":[1]}}]}})"}) {
    CHECK(parse_checkpoint(text).uids.empty());
  }
}

TEST_CASE("a new assignment with a UID that the checkpoint had already waits") {
  CheckpointLag lag;
  const auto passes = [&](const std::string& pod, const std::string& uid, int second) {
    const std::vector<Assignment> answer = {{{"default", pod, uid, "main"}, "gpu"}};
    const CheckpointLag::Clock::time_point now{std::chrono::seconds(second)};
    return lag.settled(answer, {{{"main", "id"}, uid}}, now) == answer;
  };
  CHECK(passes("first", "old", 0));
  CHECK(passes("first", "old", 1));
  CHECK_FALSE(passes("next", "old", 2));
  CHECK_FALSE(passes("next", "old", 4));
  SECTION("for its own") {
    CHECK(passes("next", "new", 4));
  }
  SECTION("but not for ever, since a kubelet may list a pod again") {
    CHECK(passes("next", "old", 5));
  }
}

TEST_CASE("the kubelet's ids become whole GPUs and shares") {
  const std::vector<GrantedContainer> granted = {{{"b", "q", "", "main"}, {"pci-1_gib0", "pci-1_gib7"}},
                                                 {{"a", "p", "", "main"}, {"0000:00:00.0", "another's"}}};
  CHECK(assignments_of(granted, {{{"main", "pci-1_gib0"}, "uid"}}, {{"0000:00:00.0", "pci-0"}}) ==
        std::vector<Assignment>{{{"a", "p", "", "main"}, "pci-0"},
                                {{"b", "q", "uid", "main"}, "pci-1", Portion::memory(2)}});
}

TEST_CASE("an init container keeps the devices that no other container has taken over, while its pod lives") {
  const PodUids uids = {{{"init", "a"}, "u"}, {{"init", "b"}, "u"},     {{"later", "b"}, "u"},
                        {{"main", "a"}, "u"}, {{"init", "c"}, "ended"}, {{"init", "d"}, "unlisted"}};
  PodListing listing{{{{"n", "p", "", "main"}, {"a"}}}, {"n/p", "n/ended"}};
  add_init_containers(listing, uids, {{"u", {"n", "p"}}, {"unlisted", {"n", "q"}}});
  CHECK(assignments_of(listing.granted, uids, {{"a", "A"}, {"b", "B"}, {"c", "C"}, {"d", "D"}}) ==
        std::vector<Assignment>{{{"n", "p", "u", "init"}, "B"}, {{"n", "p", "u", "main"}, "A"}});
}

TEST_CASE("only a pod that got our CDI names is expected at the hook") {
  // "cdi.k8s.io/rocport_gpu" and "/dev/kfd"
  CHECK(parse_checkpoint(R"({"Data": {"PodDeviceEntries": [
      {"PodUID": "names", "AllocResp": "Y2RpLms4cy5pby9yb2Nwb3J0X2dwdQ=="},
      {"PodUID": "nodes", "AllocResp": "L2Rldi9rZmQ="}, {"PodUID": "damaged", "AllocResp": "%"}]}})")
            .served_by_cdi == std::set<std::string>{"names"});
}

TEST_CASE("an id of any kind tells its GPU and its portion") {
  const Gpu gpu{.name = "pci-0000-3d-00.0", .plugin_id = "0000:3d:00.0"};
  const Gpu other{.name = "pci-0000-3d-00.0-p1", .plugin_id = "amdgpu_xcp_1"};
  const std::vector<std::pair<std::string, Portion>> rows = {{gpu.plugin_id, Portion()},
                                                             {share_id(gpu, 7), Portion::memory(1)},
                                                             {slice_id(gpu, 0, 4), Portion::time_slice(4)}};
  for (const auto& row : rows) {
    const DeviceId id = parse_device_id(row.first);
    CHECK(id.portion == row.second);
    CHECK(id.is_of(gpu));
    CHECK(!id.is_of(other));
  }
  CHECK(!parse_device_id(gpu.name).is_of(gpu));
}

TEST_CASE("a kubelet is warming up while its socket is missing or new") {
  const Scratch scratch;
  CHECK(is_warming_up(scratch.path("kubelet.sock")));
  const std::string socket = scratch.write("kubelet.sock", "");
  const auto is_warming_up_at = [&](std::chrono::hours age) {
    std::filesystem::last_write_time(socket, std::filesystem::file_time_type::clock::now() - age);
    return is_warming_up(socket);
  };
  CHECK(is_warming_up_at(std::chrono::hours(0)));
  CHECK(!is_warming_up_at(std::chrono::hours(1)));
  // The clock has been set back since the kubelet started.
  CHECK(!is_warming_up_at(std::chrono::hours(-1)));
}

}  // namespace rocport::kube
