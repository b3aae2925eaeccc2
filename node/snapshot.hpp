#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/settings.hpp"
#include "core/holdings/assignment.hpp"
#include "core/host/health.hpp"

namespace rocport::node {

// "none", "memory" or "time".
std::string_view sharing_name(Sharing sharing);

// Whether a GPU that is shared in this way is handed out in such portions.
bool is_of_pool(Portion portion, Sharing sharing, unsigned replicas);

// In whole GiB; 0 if the size is unknown.
struct Capacity {
  // What programs can allocate.
  unsigned usable_gib = 0;
  // What containers can book: of a shared GPU, that less the reserve.
  unsigned offered_gib = 0;
};

struct GpuStatus {
  // As last seen, if it has vanished.
  Gpu gpu;
  // Errors and resets belong to the card, so all its partitions share them.
  Health health;
  Policy policy;
  Capacity capacity;

  // Not while the settings keep it back, nor while its card changes mode.
  bool is_offered() const { return policy.offered && !gpu.card->changing; }
  bool is_present() const { return health.fault != Fault::vanished; }
  bool is_shared() const { return policy.sharing == Sharing::memory; }
  bool is_sliced() const { return policy.sharing == Sharing::time; }
  // 0 unless it is shared by time.
  unsigned time_slices() const { return is_sliced() ? policy.replicas : 0; }
};

// The node at one moment, judged. Its readers decide nothing about a GPU for themselves.
struct NodeSnapshot {
  Inventory inventory;
  // The last that were valid; nothing if none have been.
  std::optional<Settings> settings;
  // By PCI address: every card that the host drives, whether it can compute or not.
  std::map<std::string, Health> cards;
  // In index order, with those that have vanished.
  std::vector<GpuStatus> gpus;
  // Why the inventory, or the settings, are not those of now. Empty if they are.
  std::string inventory_trouble;
  std::string settings_trouble;
  // By PCI address: what the verdicts in `cards` rest on. Empty if health was not checked.
  std::map<std::string, CardSigns> signs;

  // By its stable name. Null if there is none.
  const GpuStatus* find(std::string_view gpu_name) const;
  bool uses_dra() const { return settings && settings->kubernetes == KubernetesApi::dra; }
};

// The addresses of the cards that the host drives, with those that KFD lacks, whose counters may say why.
std::set<std::string> driven_cards(const Inventory& inventory);

// Whether a device cgroup hides a KFD node from us.
bool has_hidden_gpus(const Inventory& inventory);

// `inventory` needs Detail::full. A card that `health` lacks is healthy. The GPUs of `lost` count as vanished.
NodeSnapshot judge_node(Inventory inventory, std::optional<Settings> settings,
                        const std::map<std::string, Health>& health = {}, const std::vector<Gpu>& lost = {});

}  // namespace rocport::node
