#include "agent/cluster/supply_watch.hpp"

#include "core/sys/json.hpp"
#include "kube/resource_slices.hpp"
#include "node/offer_lock.hpp"

namespace rocport::agent {
namespace {

// The kubelet's answer has an id for each shared GiB.
constexpr std::chrono::seconds kSupplyInterval{2};

bool is_offering(KubernetesApi kind) {
  return node::OfferLock(HostPaths(), kind).is_held_elsewhere(kind);
}

}  // namespace

SliceDirectory::SliceDirectory(const kube::ApiAccess& access, const std::string& node)
    : api_(access),
      informer_(api_,
                {.name = "ResourceSlices of this node",
                 .path = kube::slices_path(node),
                 .on_change =
                     [this](const Json& slice, bool deleted) {
                       const std::string name(text_member(member(slice, "metadata"), "name"));
                       const std::scoped_lock lock(mutex_);
                       devices_.erase(name);
                       if (deleted) return;
                       listed_.insert(name);
                       for (const auto& [device, offer] : kube::devices_of_slice(slice)) {
                         if (!offer.tainted) devices_[name].insert(device);
                       }
                     },
                 .before_list =
                     [this] {
                       const std::scoped_lock lock(mutex_);
                       listed_.clear();
                     },
                 .after_list =
                     [this] {
                       const std::scoped_lock lock(mutex_);
                       std::erase_if(devices_, [&](const auto& each) { return !listed_.contains(each.first); });
                     },
                 .dispensable = true},
                std::chrono::hours(1)) {}

std::optional<std::set<std::string>> SliceDirectory::devices() const {
  if (!informer_.has_synced()) return std::nullopt;
  const std::scoped_lock lock(mutex_);
  std::set<std::string> all;
  for (const auto& [slice, names] : devices_) all.insert(names.begin(), names.end());
  return all;
}

void SupplyWatch::use_credentials(const kube::ApiAccess& access) {
  access_ = access;
  slices_.reset();
}

std::optional<Supply> SupplyWatch::look(const node::NodeSnapshot& node, kube::KubeletWatch& kubelet,
                                        const kube::GpuNames& names) {
  if (node.gpus.empty()) return std::nullopt;
  const auto now = std::chrono::steady_clock::now();
  if (now < due_) return last_;
  due_ = now + kSupplyInterval;
  if (node.uses_dra()) return last_ = supply_by_dra(node);
  slices_.reset();
  // One call that fails, as when the kubelet limits their rate, is no news.
  if (auto gpus = kubelet.allocatable_gpus(names)) {
    last_ = Supply{.has_offerer = is_offering(KubernetesApi::device_plugin), .gpus = std::move(*gpus)};
  }
  return last_;
}

// The slices outlast a driver that has died, and without it no claim can be prepared.
Supply SupplyWatch::supply_by_dra(const node::NodeSnapshot& node) {
  if (!slices_ && access_) slices_.emplace(*access_, node_name_);
  Supply supply{.has_offerer = is_offering(KubernetesApi::dra)};
  if (!supply.has_offerer) return supply;
  const auto devices = slices_ ? slices_->devices() : std::nullopt;
  for (const node::GpuStatus& each : node.gpus) {
    if (devices ? devices->contains(kube::dra_device_name(each.gpu.name)) : each.health.healthy()) {
      supply.gpus.insert(each.gpu.name);
    }
  }
  return supply;
}

}  // namespace rocport::agent
