#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"

namespace rocport::inline core {

struct Selector {
  enum class Kind { none, all, any, listed };

  // One item of a comma list: indices from `first` to `last`, a unique id, a PCI address with or without a
  // partition, or a target.
  struct Entry {
    std::string text;
    std::optional<unsigned> first;
    unsigned last = 0;
    std::uint64_t unique_id = 0;
    std::string pci_address;
    std::optional<unsigned> partition;
    std::string gfx_target;
  };

  Kind kind = Kind::none;
  // The N of "any:N".
  unsigned count = 0;
  std::vector<Entry> entries;
};

// "none", "void" or empty.
bool asks_for_nothing(std::string_view text);

// Checks the spelling only; it needs no GPU.
Selector parse_selector(std::string_view text);

// Whether an "all" or a list takes in this GPU.
bool selects(const Selector& selector, const Gpu& gpu);

// Whether it means this very GPU, and not just any that there is or any of its target.
bool singles_out(const Selector& selector, const Gpu& gpu);

// The GPUs of an "all" or a list, in index order. An entry that matches nothing is an error: there is no fall-back.
std::vector<Gpu> select_gpus(const Selector& selector, const Inventory& inventory);

}  // namespace rocport::core
