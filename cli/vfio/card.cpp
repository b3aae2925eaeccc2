#include "cli/vfio/card.hpp"

#include <algorithm>

#include "core/config/selector.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

bool is_bridge(const PciDevice& device) {
  return device.device_class >> 16 == 0x06;
}

PciFunction read_function(const HostPaths& paths, const std::string& address) {
  return {read_pci_device(paths, address),
          base_name(read_link(paths.pci_device(address) + "/iommu_group").value_or(""))};
}

// An APU's slot also holds the host's USB and security processor, under the CPU's vendor id. Virtual functions, and
// GPUs passed into one slot of a virtual machine, are cards of their own.
void add_siblings(PciCard& card, const std::vector<PciDevice>& gpus, const HostPaths& paths) {
  const std::string slot = card.gpu().address.substr(0, card.gpu().address.rfind('.'));
  if (!card.gpu().address.ends_with(".0")) return;
  for (int number = 1; number < 8; ++number) {
    PciFunction sibling = read_function(paths, fmt::format("{}.{}", slot, number));
    const bool is_gpu = std::ranges::count(gpus, sibling.address, &PciDevice::address) != 0;
    if (sibling.vendor == kAmdVendor && !is_gpu && !is_bridge(sibling)) card.functions.push_back(std::move(sibling));
  }
}

void add_neighbours(PciCard& card, const HostPaths& paths) {
  for (const PciFunction& function : card.functions) {
    for (const std::string& address : list_directory(paths.pci_device(function.address) + "/iommu_group/devices")) {
      if (card.has(address) || std::ranges::count(card.neighbours, address, &PciDevice::address) != 0) continue;
      card.neighbours.push_back({read_pci_device(paths, address), function.iommu_group});
    }
  }
}

// The kernel also tolerates an endpoint with no driver, but the guest could reach it, and nobody chose that.
bool is_harmless(const PciDevice& neighbour) {
  return neighbour.driver == kVfioDriver || neighbour.driver == "pci-stub" ||
         (is_bridge(neighbour) && (neighbour.driver.empty() || neighbour.driver == "pcieport"));
}

void require_whole_gpus(const std::vector<Gpu>& chosen, const Inventory& inventory) {
  for (const Gpu& gpu : chosen) {
    if (std::ranges::count(chosen, gpu.pci_address, &Gpu::pci_address) !=
        std::ranges::count(inventory.gpus, gpu.pci_address, &Gpu::pci_address)) {
      fail("{} is a partition, and only a whole GPU can be passed through; name {}", gpu.name, gpu.pci_address);
    }
  }
}

}  // namespace

bool PciCard::has(std::string_view address) const {
  return std::ranges::count(functions, address, &PciDevice::address) != 0;
}

std::vector<PciCard> read_pci_cards(const HostPaths& paths) {
  const std::vector<PciDevice> gpus = read_pci_gpus(paths);
  std::vector<PciCard> cards;
  for (const PciDevice& gpu : gpus) {
    if (gpu.vendor != kAmdVendor) continue;
    PciCard& card = cards.emplace_back(PciCard{{read_function(paths, gpu.address)}});
    add_siblings(card, gpus, paths);
    add_neighbours(card, paths);
  }
  return cards;
}

const PciCard* find_card(const std::vector<PciCard>& cards, std::string_view address) {
  const auto card = std::ranges::find_if(cards, [&](const PciCard& each) { return each.gpu().address == address; });
  return card == cards.end() ? nullptr : &*card;
}

std::string pci_id_of(const PciDevice& device) {
  return fmt::format("{:04x}:{:04x}", device.vendor, device.device);
}

std::vector<PciCard> select_cards(std::string_view selector, const std::vector<PciCard>& cards,
                                  const Inventory& inventory) {
  const Selector parsed = parse_selector(selector);
  if (parsed.kind == Selector::Kind::all) return cards;
  if (parsed.kind != Selector::Kind::listed) {
    fail("{} names no particular GPU; see `rocport vfio status`", quote(selector));
  }
  Selector by_driver{.kind = Selector::Kind::listed};
  std::vector<std::string> addresses;
  for (const Selector::Entry& entry : parsed.entries) {
    if (entry.pci_address.empty() || entry.partition) {
      by_driver.entries.push_back(entry);
    } else if (find_card(cards, entry.pci_address) != nullptr) {
      addresses.push_back(entry.pci_address);
    } else {
      fail("{} is not an AMD GPU of this host; see `rocport vfio status`", quote(entry.text));
    }
  }
  const std::vector<Gpu> gpus = by_driver.entries.empty() ? std::vector<Gpu>() : select_gpus(by_driver, inventory);
  require_whole_gpus(gpus, inventory);
  for (const Gpu& gpu : gpus) addresses.push_back(gpu.pci_address);
  std::vector<PciCard> chosen;
  std::ranges::copy_if(cards, std::back_inserter(chosen),
                       [&](const PciCard& card) { return std::ranges::count(addresses, card.gpu().address) != 0; });
  return chosen;
}

std::string isolation_obstacle(const PciCard& card, const std::vector<PciCard>& moving) {
  if (std::ranges::any_of(card.functions, [](const PciFunction& each) { return each.iommu_group.empty(); })) {
    return "it has no IOMMU group; turn the IOMMU on in the firmware, and on an Intel host boot with intel_iommu=on";
  }
  std::vector<std::string> foreign;
  for (const PciFunction& neighbour : card.neighbours) {
    const auto moves_it = [&](const PciCard& other) { return other.has(neighbour.address); };
    if (is_harmless(neighbour) || std::ranges::any_of(moving, moves_it)) continue;
    foreign.push_back(fmt::format("{} ({}, group {})", neighbour.address,
                                  neighbour.driver.empty() ? "no driver" : neighbour.driver, neighbour.iommu_group));
  }
  if (foreign.empty()) return "";
  return fmt::format(
      "it shares an IOMMU group with {}; name GPUs of one group together, and for other devices turn on ACS in the "
      "firmware or use another slot",
      first_few(foreign));
}

}  // namespace rocport::cli
