#include "scheduler/request.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::scheduler {
namespace {

TEST_CASE("values are counted, and what stands in a string is not") {
  CHECK(count_values("1") == 1);
  CHECK(count_values(R"({"a": [1, 2], "b": {"c": null}})") == 6);
  CHECK(count_values(R"(["[{,", "\",,", "\\", 1])") == 5);
  CHECK(count_values(R"(["\)") == 2);
}

}  // namespace
}  // namespace rocport::scheduler
