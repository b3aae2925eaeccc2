#include "dra/kubelet_grants.hpp"

#include "core/sys/error.hpp"

namespace rocport::dra {

Strangers KubeletGrants::ask(const node::NodeSnapshot& node) {
  const std::scoped_lock lock(mutex_);
  try {
    const kube::PodListing listing = kubelet_.list();
    if (!kube::is_warming_up(kube::pod_resources_socket(root_))) known_.clear();
    known_.merge(strangers_in(listing, node));
  } catch (const Error&) {
    return known_;
  }
  return known_;
}

}  // namespace rocport::dra
