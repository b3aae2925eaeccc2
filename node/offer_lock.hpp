#pragma once

#include <string>

#include "core/config/settings.hpp"
#include "core/host/paths.hpp"
#include "core/sys/fd.hpp"

namespace rocport::node {

// Keeps the device plugin and the DRA driver from offering the node's GPUs at one time: they notice a change of the
// settings at different moments, and one may be in a pod with settings of its own. Two of one kind can both hold it.
class OfferLock {
 public:
  OfferLock(HostPaths paths, KubernetesApi own) : paths_(std::move(paths)), own_(own) {}

  // Call it before each offer: it also mends a lock whose file was removed. False while the other kind holds its own.
  bool hold();
  // Call it once nothing more can be granted.
  void release() { file_ = {}; }
  bool is_held() const { return static_cast<bool>(file_); }

  // Whether any other object, in any process, holds the lock of that kind.
  bool is_held_elsewhere(KubernetesApi kind) const;

 private:
  std::string path_of(KubernetesApi kind) const;

  HostPaths paths_;
  KubernetesApi own_;
  Fd file_;
};

}  // namespace rocport::node
