#include "http/connections.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::http {
namespace {

Connection waiting(const std::string& peer, int since) {
  return {.peer = peer, .waiting_since = std::chrono::steady_clock::time_point(std::chrono::seconds(since))};
}

TEST_CASE("a crowd gives up its own oldest connection, and none that is being answered") {
  const Connection answered{.peer = "crowd"};
  CHECK(least_needed({{3, waiting("scheduler", 1)}, {4, waiting("crowd", 9)}, {5, waiting("crowd", 8)}}) == 5);
  CHECK(least_needed({{3, answered}, {4, waiting("crowd", 9)}, {5, waiting("scheduler", 1)}}) == 5);
  CHECK_FALSE(least_needed({{3, answered}}));
}

}  // namespace
}  // namespace rocport::http
