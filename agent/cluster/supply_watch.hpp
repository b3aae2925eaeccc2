#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "agent/health/supply.hpp"
#include "kube/api/informer.hpp"
#include "kube/kubelet/watch.hpp"

namespace rocport::agent {

// Follows the devices that the scheduler can find in this node's ResourceSlices.
class SliceDirectory {
 public:
  SliceDirectory(const kube::ApiAccess& access, const std::string& node);

  // By their DRA names. Nothing until the slices have been listed.
  std::optional<std::set<std::string>> devices() const;

 private:
  mutable std::mutex mutex_;
  // By the slice's name.
  std::map<std::string, std::set<std::string>> devices_;
  std::set<std::string> listed_;
  kube::ApiClient api_;
  kube::Informer informer_;
};

// Learns what can be handed out from those who do it, the kubelet or the ResourceSlices, and not from our own plugin's
// rules: so it is right whatever the cause.
class SupplyWatch {
 public:
  explicit SupplyWatch(std::string node_name) : node_name_(std::move(node_name)) {}

  void use_credentials(const kube::ApiAccess& access);
  // Call it while the kubelet answers. Nothing if it is one that does not tell.
  std::optional<Supply> look(const node::NodeSnapshot& node, kube::KubeletWatch& kubelet, const kube::GpuNames& names);

 private:
  Supply supply_by_dra(const node::NodeSnapshot& node);

  const std::string node_name_;
  std::optional<kube::ApiAccess> access_;
  std::optional<SliceDirectory> slices_;
  std::optional<Supply> last_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace rocport::agent
