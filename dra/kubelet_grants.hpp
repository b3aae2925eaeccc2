#pragma once

#include <mutex>
#include <string>

#include "dra/bookings.hpp"

namespace rocport::dra {

// What the kubelet has granted by other means than our claims. Safe from any thread.
class KubeletGrants {
 public:
  explicit KubeletGrants(const std::string& kubelet_root) : root_(kubelet_root), kubelet_(kubelet_root) {}

  // A grant ends only on the word of a kubelet that has had time to hear of its pods.
  Strangers ask(const node::NodeSnapshot& node);

 private:
  const std::string root_;
  std::mutex mutex_;
  kube::PodResources kubelet_;
  Strangers known_;
};

}  // namespace rocport::dra
