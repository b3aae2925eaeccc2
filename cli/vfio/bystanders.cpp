#include "cli/vfio/bystanders.hpp"

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// One whose render node is missing is not offered, but keeps its index.
bool is_in_kfd(const PciCard& card, const Inventory& inventory) {
  const std::string& address = card.gpu().address;
  const auto is_withdrawn = [&](const UnavailableGpu& gpu) { return gpu.pci_address == address && gpu.index; };
  return card.gpu().driver == kHostDriver && (std::ranges::count(inventory.gpus, address, &Gpu::pci_address) != 0 ||
                                              std::ranges::any_of(inventory.unavailable, is_withdrawn));
}

}  // namespace

Bystanders bystanders_of(const std::vector<PciCard>& moving, const std::vector<PciCard>& present,
                         const Inventory& inventory, const std::vector<std::string>& kfd_processes) {
  if (std::ranges::none_of(moving, [&](const PciCard& card) { return is_in_kfd(card, inventory); })) return {};
  Bystanders bystanders{.processes = kfd_processes};
  for (const PciCard& card : present) {
    const std::string& address = card.gpu().address;
    if (is_in_kfd(card, inventory) && find_card(moving, address) == nullptr) bystanders.gpus.push_back(address);
  }
  return bystanders;
}

std::string harm_to(const Bystanders& bystanders) {
  std::vector<std::string> harms;
  if (!bystanders.gpus.empty()) harms.push_back("stop ROCm on " + first_few(bystanders.gpus));
  if (!bystanders.processes.empty()) harms.push_back("freeze the GPU work of " + first_few(bystanders.processes));
  return join(harms, " and ");
}

}  // namespace rocport::cli
