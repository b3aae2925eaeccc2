#include "kube/kubelet/watch.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::kube {

TEST_CASE("a checkpoint of another shape gives no UIDs and no error") {
  for (const char* text : {"", "[1]", R"({"Data":{"PodDeviceEntries":7}})",
                           R"({"Data":{"PodDeviceEntries":[{"ResourceName":"amd.com/gpu","DeviceIDs":{"0":[1]}}]}})"}) {
    CHECK(parse_checkpoint(text).empty());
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

}  // namespace rocport::kube
