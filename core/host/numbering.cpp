#include "core/host/numbering.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/host/pci.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::string_view kNumberingHeading = "rocport-numbering 1";

}  // namespace

// A place is given up only for a change that someone has made: the card is split anew, it has gone to a virtual
// machine, or it has left the bus and another has come.
Numbering merge_numbering(const Numbering& known, Numbering present, const HostPaths& paths) {
  if (known == present) return present;
  const auto has_card = [](const Numbering& places, const std::string& address) {
    return std::ranges::binary_search(places, address, {}, &Place::pci_address);
  };
  const bool has_new_card =
      std::ranges::any_of(present, [&](const Place& place) { return !has_card(known, place.pci_address); });
  const auto is_missing = [&](const Place& old) {
    if (has_card(present, old.pci_address)) {
      return std::ranges::none_of(
          std::ranges::equal_range(present, old.pci_address, {}, &Place::pci_address),
          [&](const Place& place) { return place.partition == old.partition || place.simd_count != old.simd_count; });
    }
    const PciDevice card = read_pci_device(paths, old.pci_address);
    return card.driver != "vfio-pci" && (card.vendor == kAmdVendor || !has_new_card);
  };
  Numbering merged = present;
  std::ranges::copy_if(known, std::back_inserter(merged), is_missing);
  std::ranges::sort(merged);
  return merged;
}

std::string numbering_path(const HostPaths& paths) {
  return paths.node_records() + "/numbering";
}

std::string numbering_text(const Numbering& numbering) {
  std::string text = fmt::format("{}\n", kNumberingHeading);
  for (const auto& [address, partition, simd_count] : numbering) {
    text += fmt::format("{} {} {}\n", address, partition, simd_count);
  }
  return text;
}

Numbering parse_numbering(std::string_view text) {
  Numbering numbering;
  if (take_field(text, '\n') != kNumberingHeading) return {};
  while (!text.empty()) {
    std::string_view line = take_field(text, '\n');
    const std::string_view address = take_field(line, ' ');
    const auto partition = parse_number<unsigned>(take_field(line, ' '));
    const auto simd_count = parse_number<unsigned>(line);
    if (!partition || !simd_count) return {};
    numbering.push_back({std::string(address), *partition, *simd_count});
  }
  return std::ranges::is_sorted(numbering) ? numbering : Numbering();
}

}  // namespace rocport::core
