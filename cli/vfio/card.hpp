#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"
#include "core/host/pci.hpp"

namespace rocport::cli {

constexpr std::string_view kHostDriver = "amdgpu";
constexpr std::string_view kVfioDriver = "vfio-pci";

struct PciFunction : PciDevice {
  // Empty when the IOMMU is off.
  std::string iommu_group;
};

// What moves to a virtual machine as one: a GPU and the other AMD functions of its slot, such as HDMI audio.
struct PciCard {
  // The GPU comes first.
  std::vector<PciFunction> functions;
  // The other members of the functions' IOMMU groups.
  std::vector<PciFunction> neighbours;

  const PciFunction& gpu() const { return functions.front(); }
  bool has(std::string_view address) const;
};

// Every AMD GPU on the bus, whatever its driver, in order of address.
std::vector<PciCard> read_pci_cards(const HostPaths& paths);

// The card whose GPU has this address, or null.
const PciCard* find_card(const std::vector<PciCard>& cards, std::string_view address);

// "1002:740f".
std::string pci_id_of(const PciDevice& device);

// The cards that a selector means. Only addresses and stable names work for a GPU that amdgpu does not drive.
// An entry that matches nothing, or only some partitions of a GPU, is an error.
std::vector<PciCard> select_cards(std::string_view selector, const std::vector<PciCard>& cards,
                                  const Inventory& inventory);

// Why the IOMMU cannot isolate `card` when it moves together with `moving`, with the remedy. Empty if it can.
std::string isolation_obstacle(const PciCard& card, const std::vector<PciCard>& moving);

}  // namespace rocport::cli
