#include "scheduler/recent_pods.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::scheduler {
namespace {

TEST_CASE("a pod is given once, as it was last kept") {
  RecentPods pods;
  pods.keep({.uid = "u", .name = "earlier"});
  pods.keep({.uid = "u", .name = "later"});
  CHECK(!pods.take("other"));
  CHECK(pods.take("u") == SharingPod{.uid = "u", .name = "later"});
  CHECK(!pods.take("u"));
}

TEST_CASE("pods that are never bound make way, the oldest first") {
  RecentPods pods;
  for (std::size_t number = 0; number <= RecentPods::kMost; ++number) pods.keep({.uid = std::to_string(number)});
  CHECK(!pods.take("0"));
  CHECK(pods.take("1"));
  CHECK(pods.take(std::to_string(RecentPods::kMost)));
}

TEST_CASE("a huge pod is not kept") {
  RecentPods pods;
  pods.keep({.uid = "long", .name = std::string(5000, 'x')});
  pods.keep({.uid = "many", .demands = std::vector<MemoryDemand>(1000)});
  CHECK(!pods.take("long"));
  CHECK(!pods.take("many"));
}

}  // namespace
}  // namespace rocport::scheduler
