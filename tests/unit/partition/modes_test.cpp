#include "cli/partition/modes.hpp"

#include "cli/partition/kept.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::cli {
namespace {

// The card "a" with `present` of its `partitions`, and a whole card beside it.
Inventory split_host(const std::string& mode, unsigned partitions, unsigned present, unsigned dies = 8) {
  Inventory inventory{.gpus = {{.name = "b", .pci_address = "b", .card = a_card()}}};
  for (unsigned at = 0; at < present; ++at) {
    inventory.gpus.push_back({.name = std::to_string(at),
                              .pci_address = "a",
                              .simd_count = 152 * dies / partitions,
                              .xcc_count = dies / partitions,
                              .card = a_card({.partitions = present, .compute_partition = mode})});
  }
  return inventory;
}

TEST_CASE("a change is over when every new GPU has come, and the other cards' are back") {
  const Inventory whole = split_host("SPX", 1, 1);
  CHECK(!has_new_gpus(whole, whole, "a", "CPX"));
  CHECK(!has_new_gpus(whole, split_host("CPX", 1, 1), "a", "CPX"));
  CHECK(!has_new_gpus(whole, split_host("CPX", 8, 0), "a", "CPX"));
  CHECK(!has_new_gpus(whole, split_host("CPX", 8, 7), "a", "CPX"));
  CHECK(has_new_gpus(whole, split_host("CPX", 8, 8), "a", "CPX"));
  CHECK(!has_new_gpus(whole, split_host("QPX", 4, 3), "a", "QPX"));
  CHECK(has_new_gpus(split_host("TPX", 3, 3, 6), split_host("CPX", 6, 6, 6), "a", "CPX"));
  CHECK(has_new_gpus(split_host("CPX", 8, 8), whole, "a", "SPX"));

  Inventory alone = split_host("DPX", 2, 2);
  CHECK(has_new_gpus(whole, alone, "a", "DPX"));
  alone.gpus.erase(alone.gpus.begin());
  CHECK(!has_new_gpus(whole, alone, "a", "DPX"));
}

TEST_CASE("a mode that a card lacks is refused with those that it has") {
  CardModes card{"a", "SPX", "NPS1", {"SPX", "CPX"}, {}, true};
  CHECK(error_of([&] { require_mode(card, parse_mode(" cpx")); }).empty());
  CHECK_FAILS(require_mode(card, "TPX"), "lacks the mode TPX in the memory mode NPS1; it has SPX, CPX");
  CHECK_FAILS(require_mode(card, "NPS4"), "takes Linux 6.13");
  CHECK_FAILS(parse_mode("cpx_nps4"), "one at a time");
  card.is_writable = false;
  CHECK_FAILS(require_mode(card, "CPX"), "virtual function");
  CHECK_FAILS(require_mode({"a"}, "CPX"), "cannot be partitioned");
}

TEST_CASE("kept modes are read as people write them, and a bad entry is named by its line") {
  const KeptModes kept = {{"0000:3d:00.0", {"1002:74a1", "CPX"}}};
  CHECK(parse_kept_modes("\xef\xbb\xbf['3D:00.0']\r\nmode = 'cpx'\r\ndevice = '1002:74A1'\r\n", "file") == kept);
  CHECK_FAILS(parse_kept_modes("\n'0000:3d:00.0' = 'CPX'", "file"), "file, line 2: an entry is as");
  CHECK_FAILS(parse_kept_modes("'3' = {device = '1002:74a1', mode = 'CPX'}", "file"), "an entry is as");
  CHECK_FAILS(parse_kept_modes("'3d:00.0' = {device = '1002:74a1', mode = 'NPS4'}", "file"), "only a compute mode");
}

}  // namespace
}  // namespace rocport::cli
