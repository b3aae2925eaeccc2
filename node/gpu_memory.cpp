#include "node/gpu_memory.hpp"

#include <algorithm>

#include "core/holdings/node_records.hpp"
#include "core/sys/json.hpp"
#include "node/snapshot.hpp"

namespace rocport::node {
namespace {

// Calls `visit` with the key and the place of each fact that is kept.
template <typename SomeGpu, typename SomeCard, typename Visit>
void visit_facts(SomeGpu& gpu, SomeCard& card, const Visit& visit) {
  visit("pci_address", gpu.pci_address);
  visit("partition", gpu.partition);
  visit("plugin_id", gpu.plugin_id);
  visit("render_minor", gpu.render_minor);
  visit("device_id", gpu.device_id);
  visit("unique_id", gpu.unique_id);
  visit("hive_id", gpu.hive_id);
  visit("gfx_target", gpu.gfx_target);
  visit("simd_count", gpu.simd_count);
  visit("cu_count", gpu.cu_count);
  visit("xcc_count", gpu.xcc_count);
  visit("vram_bytes", gpu.vram_bytes);
  visit("partitions", card.partitions);
  visit("gtt_bytes", card.gtt_bytes);
  visit("unified_memory", card.unified_memory);
  visit("numa_node", card.numa_node);
  visit("compute_partition", card.compute_partition);
  visit("memory_partition", card.memory_partition);
  visit("product_name", card.product_name);
}

std::string gpus_text(const std::vector<Gpu>& gpus) {
  Json record = Json::array();
  for (const Gpu& gpu : gpus) {
    Json& entry = record.emplace_back();
    visit_facts(gpu, *gpu.card, [&]<typename Fact>(const char* key, const Fact& fact) {
      if constexpr (std::is_integral_v<Fact>) {
        entry[key] = std::uint64_t{fact};
      } else {
        entry[key] = or_null(fact);
      }
    });
  }
  return dump_json(record);
}

Gpu recorded_gpu(const Json& entry) {
  Gpu gpu;
  Card card;
  visit_facts(gpu, card, [&]<typename Fact>(const char* key, Fact& fact) {
    if constexpr (std::is_same_v<Fact, std::string>) {
      fact = text_member(entry, key);
    } else if (const auto number = number_member(entry, key)) {
      const std::uint64_t value = *number;
      fact = static_cast<Fact>(value);
    }
  });
  gpu.name = stable_name(gpu.pci_address, gpu.partition);
  card.pci_address = gpu.pci_address;
  card.model = card.product_name;
  gpu.card = std::make_shared<const Card>(std::move(card));
  return gpu;
}

}  // namespace

std::vector<Gpu> GpuMemory::find_lost(const Inventory& inventory) {
  const Numbering& places = inventory.numbering;
  std::vector<Gpu> known = inventory.gpus;
  std::vector<Gpu> lost;
  const auto consider = [&](Gpu gpu) {
    const auto place = std::ranges::find(places, Place{gpu.pci_address, gpu.partition.value_or(0), gpu.simd_count});
    gpu.index = place - places.begin();
    if (place == places.end() || std::ranges::count(known, gpu.index, &Gpu::index) != 0) return;
    if (gpu.card->changing) {
      Card card = *gpu.card;
      card.changing = false;
      gpu.card = std::make_shared<const Card>(std::move(card));
    }
    known.push_back(lost.emplace_back(std::move(gpu)));
  };
  if (known.size() < places.size()) std::ranges::for_each(known_, consider);
  if (known.size() < places.size()) {
    for (const Json& entry : read_node_record(path_)) consider(recorded_gpu(entry));
  }
  known_ = std::move(known);
  // A view with a doubt, or one from which a device cgroup hides GPUs, must not become the host's.
  if (has_hidden_gpus(inventory)) return {};
  if (known_.empty() || !inventory.unsettled.empty()) return lost;
  std::string text = gpus_text(known_);
  if (text != recorded_) write_node_record(path_, recorded_.emplace(std::move(text)));
  return lost;
}

}  // namespace rocport::node
