#include "node/snapshot.hpp"

#include <algorithm>
#include <limits>

namespace rocport::node {
namespace {

unsigned usable_gib(const Inventory& inventory, const Gpu& gpu) {
  std::uint64_t bytes = gpu.vram_bytes.value_or(0);
  // An APU computes in its carve-out or in the GTT, whichever is larger, and never in their sum. The GTT is a limit on
  // system memory, which can be set above what there is. Where APUs can be split, KFD has already divided it.
  if (gpu.card->unified_memory && gpu.card->compute_partition.empty() && gpu.card->gtt_bytes >= bytes) {
    bytes = gpu.card->gtt_bytes.value_or(0);
    if (inventory.system_memory_bytes != 0) bytes = std::min(bytes, inventory.system_memory_bytes);
  }
  return std::min<std::uint64_t>(bytes >> 30, std::numeric_limits<int>::max());
}

Capacity capacity_of(const Inventory& inventory, const Gpu& gpu, const Policy& policy) {
  const unsigned usable = usable_gib(inventory, gpu);
  const unsigned reserve = policy.reserve_gib.value_or(gpu.card->unified_memory ? (usable + 7) / 8 : 0);
  return {usable, policy.sharing == Sharing::memory ? usable - std::min(usable, reserve) : usable};
}

GpuStatus as_vanished(const Gpu& gpu, const Inventory& inventory) {
  const auto absent = std::ranges::find(inventory.unavailable, gpu.name, &UnavailableGpu::name);
  const std::string reason =
      absent != inventory.unavailable.end() ? absent->reason : "KFD lacks it; see the kernel log";
  return {gpu, {Fault::vanished, "it has vanished: " + reason}};
}

}  // namespace

std::string_view sharing_name(Sharing sharing) {
  if (sharing == Sharing::none) return "none";
  return sharing == Sharing::memory ? "memory" : "time";
}

bool is_of_pool(Portion portion, Sharing sharing, unsigned replicas) {
  if (sharing == Sharing::memory) return portion.is_memory();
  return portion == (sharing == Sharing::time ? Portion::time_slice(replicas) : Portion());
}

const GpuStatus* NodeSnapshot::find(std::string_view gpu_name) const {
  const auto found = std::ranges::find_if(gpus, [&](const GpuStatus& each) { return each.gpu.name == gpu_name; });
  return found != gpus.end() ? &*found : nullptr;
}

std::set<std::string> driven_cards(const Inventory& inventory) {
  std::set<std::string> cards;
  for (const Gpu& gpu : inventory.gpus) cards.insert(gpu.pci_address);
  for (const UnavailableGpu& card : inventory.unavailable) {
    if (!card.pci_address.empty() && !card.passed_through) cards.insert(card.pci_address);
  }
  return cards;
}

bool has_hidden_gpus(const Inventory& inventory) {
  return std::ranges::any_of(inventory.unavailable,
                             [](const UnavailableGpu& each) { return each.pci_address.empty(); });
}

NodeSnapshot judge_node(Inventory inventory, std::optional<Settings> settings,
                        const std::map<std::string, Health>& health, const std::vector<Gpu>& lost) {
  NodeSnapshot node{std::move(inventory), std::move(settings), health};
  for (const std::string& card : driven_cards(node.inventory)) node.cards.try_emplace(card);
  for (const Gpu& gpu : node.inventory.gpus) node.gpus.push_back({gpu, node.cards[gpu.pci_address]});
  for (const Gpu& gpu : lost) node.gpus.push_back(as_vanished(gpu, node.inventory));
  std::ranges::sort(node.gpus, {}, [](const GpuStatus& each) { return each.gpu.index; });

  std::vector<Gpu> gpus(node.gpus.size());
  std::ranges::transform(node.gpus, gpus.begin(), &GpuStatus::gpu);
  const Policies policies = resolve_pools(node.settings.value_or(Settings()).pools, gpus);
  node.settings_trouble = policies.conflict;
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    node.gpus[at].policy = policies.of_gpus[at];
    node.gpus[at].capacity = capacity_of(node.inventory, gpus[at], policies.of_gpus[at]);
  }
  return node;
}

}  // namespace rocport::node
