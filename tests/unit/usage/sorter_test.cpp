#include "usage/sorter.hpp"

#include <algorithm>

#include "tests/unit/property.hpp"

namespace rocport::usage {
namespace {

TEST_CASE("tallies come back in the order of their names, each with its figures, however many runs they fill") {
  check_property("as a sort in memory", [](const std::vector<std::string>& names, std::uint16_t run_bytes) {
    using Entries = std::vector<std::pair<std::string, std::uint64_t>>;
    Entries expected;
    TallySorter sorter(run_bytes % 2000);
    for (const std::string& each : names) {
      // Some are longer than a block of the file.
      const std::string name = each.size() == 7 ? each + std::string(300'000, 'x') : each;
      sorter.add(name, {.held = expected.emplace_back(name, std::hash<std::string>()(name)).second});
    }
    sorter.finish();
    std::ranges::sort(expected);
    Entries found;
    sorter.for_each([&](std::string_view name, const Figures& figures) { found.emplace_back(name, figures.held); });
    RC_ASSERT(found == expected);
  });
}

}  // namespace
}  // namespace rocport::usage
