#include "dra/kubelet_grants.hpp"

#include <ctime>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::dra {

Strangers KubeletGrants::ask(const node::NodeSnapshot& node) {
  constexpr std::time_t warm_up_seconds = 10;
  const std::scoped_lock lock(mutex_);
  try {
    const kube::PodListing listing = kubelet_.list();
    const auto socket = status_of(root_ + "/pod-resources/kubelet.sock");
    if (socket && std::abs(std::time(nullptr) - socket->st_mtim.tv_sec) > warm_up_seconds) known_.clear();
    known_.merge(strangers_in(listing, node));
  } catch (const Error&) {
    return known_;
  }
  return known_;
}

}  // namespace rocport::dra
