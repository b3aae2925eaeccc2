#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/config/selector.hpp"

namespace rocport::inline core {

// The device plugin offers "memory" as amd.com/gpu-mem, and "time" as several amd.com/gpu.
enum class Sharing { none, memory, time };

// A claim can have no more pods than this, and a node seldom has half as many.
constexpr unsigned kMostReplicas = 256;

// How a GPU is handed out. The defaults are those of a GPU in no pool.
struct Policy {
  Sharing sharing = Sharing::none;
  // Outside Kubernetes, only one container at a time may hold it.
  bool exclusive = false;
  // Memory of a shared GPU that is not offered. Unset means none, or for an APU a default reserve for the host.
  std::optional<unsigned> reserve_gib;
  // How many time slices it has. It is 1 unless the GPU is shared by time.
  unsigned replicas = 1;
  // Whether the agent ends a container that stays above its memory share, and after how long.
  bool stops_overruns = false;
  unsigned overrun_grace_seconds = 30;
  // If not, "all", "any:N" and Kubernetes leave it out. It can still be named.
  bool offered = true;
};

// One [[pool]] table.
struct Pool {
  Selector gpus;
  Policy policy;
};

struct Policies {
  // One for each GPU, in their order.
  std::vector<Policy> of_gpus;
  // An error's text, if two pools name one GPU. That GPU is then as the first says, and exclusive if any says so.
  // A pool that says no more than offer = false can overlap any other.
  std::string conflict;
};

Policies resolve_pools(const std::vector<Pool>& pools, const std::vector<Gpu>& gpus);

// The names of those that are not offered.
std::vector<std::string> kept_back(const std::vector<Pool>& pools, const std::vector<Gpu>& gpus);

}  // namespace rocport::core
