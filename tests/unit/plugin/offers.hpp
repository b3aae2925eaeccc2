#pragma once

#include <fmt/core.h>

#include "core/sys/text.hpp"
#include "plugin/offer.hpp"
#include "tests/unit/cards.hpp"

namespace rocport::plugin {

using Names = std::vector<std::string>;

// GPU "pci-N" has 4 GiB, and the kubelet calls it "id-N".
inline std::vector<node::GpuStatus> healthy_gpus(unsigned count) {
  std::vector<node::GpuStatus> gpus(count);
  for (unsigned n = 0; n < count; ++n) {
    gpus[n].gpu = {.index = n,
                   .name = "pci-" + std::to_string(n),
                   .render_minor = 128 + n,
                   .plugin_id = "id-" + std::to_string(n),
                   .kfd_gpu_id = n,
                   .vram_bytes = 4ULL << 30,
                   .card = a_card()};
  }
  return gpus;
}

inline node::NodeSnapshot node_of(const std::vector<node::GpuStatus>& gpus, std::string_view settings) {
  Inventory inventory;
  for (const node::GpuStatus& each : gpus) inventory.gpus.push_back(each.gpu);
  node::NodeSnapshot node = node::judge_node(inventory, parse_settings(settings, "settings"));
  for (std::size_t at = 0; at < gpus.size(); ++at) node.gpus[at].health = gpus[at].health;
  return node;
}

inline Resources offered(const std::vector<node::GpuStatus>& gpus, std::string_view settings = "",
                         Naming naming = Naming::single) {
  return offer_resources(node_of(gpus, settings), naming);
}

inline std::string sliced(std::string_view gpus, unsigned replicas) {
  return fmt::format("[[pool]]\ngpus = '{}'\nshare = 'time'\nreplicas = {}\n", gpus, replicas);
}

inline Names healthy_ids(const Resource& resource) {
  Names ids;
  for (const ListedDevice& device : list_devices(resource)) {
    if (device.healthy) ids.push_back(device.id);
  }
  return ids;
}

inline std::string summaries(const Resources& resources) {
  Names lines;
  for (const auto& [name, resource] : resources) lines.push_back(summary_of(resource));
  return join(lines, "; ");
}

}  // namespace rocport::plugin
