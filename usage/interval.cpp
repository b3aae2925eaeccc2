#include "usage/interval.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace rocport::usage {

BilledGpus billed_gpus(const node::NodeSnapshot& node) {
  BilledGpus gpus;
  for (const node::GpuStatus& each : node.gpus) {
    if (!each.is_present()) continue;
    const Gpu& gpu = each.gpu;
    const std::string device_id = fmt::format("0x{:04x}", gpu.device_id);
    gpus[gpu.name] = {.name = gpu.name,
                      .uuid = uuid_of(gpu),
                      .model = gpu.card->model.empty() ? device_id : gpu.card->model,
                      .device_id = device_id,
                      .gfx_target = gpu.gfx_target,
                      .partitions = gpu.card->partitions,
                      .gib = std::max(each.capacity.offered_gib, 1U),
                      .shared = each.is_shared(),
                      .replicas = each.time_slices()};
  }
  return gpus;
}

Portion BilledGpu::least_portion() const {
  if (shared) return Portion::memory(1);
  return replicas != 0 ? Portion::time_slice(replicas) : Portion();
}

Portion portion_of_stored(unsigned share_gib) {
  return share_gib == 0 ? Portion() : Portion::memory(share_gib);
}

void UsageInterval::set_portion(Portion portion) {
  assignment.portion = portion.is_memory() ? Portion::memory(std::min(portion.amount, gpu.gib)) : portion;
}

double UsageInterval::fraction() const {
  const auto [part, whole] = assignment.portion.fraction_of(gpu.gib);
  return static_cast<double>(part) / whole / gpu.partitions;
}

}  // namespace rocport::usage
