#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/config/settings.hpp"
#include "core/host/health.hpp"

namespace rocport::node {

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
};

// `inventory` needs Detail::full. A card that `health` lacks is healthy. The GPUs of `lost` count as vanished.
NodeSnapshot judge_node(Inventory inventory, std::optional<Settings> settings,
                        const std::map<std::string, Health>& health = {}, const std::vector<Gpu>& lost = {});

}  // namespace rocport::node
