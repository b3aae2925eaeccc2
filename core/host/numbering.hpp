#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/host/paths.hpp"

// Which GPU an index means. KFD forgets a GPU that fails, and the next would slip into its index and its pool, so the
// host keeps a record of those that it has had since it booted.
namespace rocport::inline core {

struct Place {
  std::string pci_address;
  // 0 for a GPU that is not split.
  unsigned partition = 0;
  // It changes with the partition mode.
  unsigned simd_count = 0;

  auto operator<=>(const Place&) const = default;
};

// Sorted. A GPU's index is its position.
using Numbering = std::vector<Place>;

// The places of `present`, and those of `known` whose GPUs are missing and may come back.
Numbering merge_numbering(const Numbering& known, Numbering present, const HostPaths& paths);

std::string numbering_path(const HostPaths& paths);
std::string numbering_text(const Numbering& numbering);
// Empty for a damaged record, or one of another version.
Numbering parse_numbering(std::string_view text);

}  // namespace rocport::core
