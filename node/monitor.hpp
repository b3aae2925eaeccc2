#pragma once

#include <memory>
#include <set>
#include <string>

#include "node/card_memory.hpp"
#include "node/gpu_memory.hpp"
#include "node/health_watch.hpp"
#include "node/snapshot.hpp"

namespace rocport::node {

// The one reader and judge of the node. A daemon keeps one, and a command uses one once.
class NodeMonitor {
 public:
  explicit NodeMonitor(const HostPaths& paths, ModelFinder find_model = nullptr)
      : paths_(paths), cards_(paths, std::move(find_model)), gpus_(paths), health_(paths) {}

  // For a daemon, every few seconds. What cannot be read stays as it was, and the snapshot says why; so does a view
  // from which a device cgroup hides a GPU. Changes in health, and what is left out, are logged once.
  std::shared_ptr<const NodeSnapshot> refresh();

  // For a command, which shows hidden GPUs and fails for an inventory that cannot be read.
  enum class Checks { none, health };
  NodeSnapshot look_once(Checks checks);

 private:
  NodeSnapshot judge(Inventory inventory, const std::set<std::string>& changing, Checks checks);

  HostPaths paths_;
  CardMemory cards_;
  GpuMemory gpus_;
  HealthWatch health_;
  std::shared_ptr<const NodeSnapshot> last_ = std::make_shared<NodeSnapshot>();
  std::set<std::string> notes_;
};

}  // namespace rocport::node
