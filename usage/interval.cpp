#include "usage/interval.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "node/shares.hpp"

namespace rocport::usage {

BilledGpus billed_gpus(const Inventory& inventory, const Settings& settings) {
  // A partition that cannot be offered does not make its siblings larger.
  std::map<std::string, unsigned> partitions;
  for (const Gpu& gpu : inventory.gpus) ++partitions[gpu.pci_address];
  for (const UnavailableGpu& absent : inventory.unavailable) ++partitions[absent.pci_address];
  BilledGpus gpus;
  for (const Gpu& gpu : inventory.gpus) {
    const std::optional<unsigned> offered = node::shared_gib(settings, inventory, gpu);
    const std::string device_id = fmt::format("0x{:04x}", gpu.device_id);
    gpus[gpu.name] = {.name = gpu.name,
                      .uuid = uuid_of(gpu),
                      .model = gpu.product_name.empty() ? device_id : gpu.product_name,
                      .device_id = device_id,
                      .gfx_target = gpu.gfx_target,
                      .partitions = gpu.partition ? partitions[gpu.pci_address] : 1,
                      .gib = std::max(offered.value_or(node::usable_gib(inventory, gpu)), 1U),
                      .shared = offered.has_value()};
  }
  return gpus;
}

double UsageInterval::fraction() const {
  return (share_gib == 0 ? 1.0 : static_cast<double>(share_gib) / gpu.gib) / gpu.partitions;
}

}  // namespace rocport::usage
