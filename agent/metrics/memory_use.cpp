#include "agent/metrics/memory_use.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/host/kfd_processes.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// As in "/docker/ID" and "/system.slice/docker-ID.scope".
bool names_container(std::string_view cgroups, std::string_view id) {
  for (std::size_t at = cgroups.find(id, 1); at != std::string_view::npos; at = cgroups.find(id, at + 1)) {
    const std::string_view after = cgroups.substr(at + id.size(), 1);
    if (contains("/-:", cgroups.substr(at - 1, 1)) && contains("/.\n", after)) return true;
  }
  return false;
}

// The path is relative to our cgroup namespace, so in a pod it may lack "kubepods": unlike the hook, we can only look
// for a UID that we know. systemd spells it with underscores.
bool is_in_pod(std::string_view cgroups, std::string uid) {
  if (uid.empty()) return contains(cgroups, "kubepods");
  if (contains(cgroups, "pod" + uid)) return true;
  std::ranges::replace(uid, '-', '_');
  return contains(cgroups, "pod" + uid);
}

bool belongs_to(const Holder& holder, const node::ProcessPlace& place) {
  if (holder.pod.empty()) return names_container(place.cgroups, holder.container);
  return is_in_pod(place.cgroups, holder.pod_uid) &&
         (place.mounts.empty() || contains(place.mounts, fmt::format("/containers/{}/", holder.container)));
}

}  // namespace

Tenant* tenant_of(std::vector<Tenant>& tenants, std::string_view gpu, const node::ProcessPlace& place) {
  Tenant* found = nullptr;
  for (Tenant& tenant : tenants) {
    if (tenant.gpu != gpu || !belongs_to(tenant.holder, place)) continue;
    if (found != nullptr) return nullptr;
    found = &tenant;
  }
  return found;
}

void MemoryUse::add_to(NodeState& state) {
  std::map<pid_t, node::ProcessPlace> known = std::exchange(places_, {});
  for (const VramUse& use : read_vram_use(paths_)) {
    const auto gpu = std::ranges::find_if(state.node->gpus, [&](const node::GpuStatus& each) {
      return each.gpu.kfd_gpu_id == use.kfd_gpu_id && each.is_present();
    });
    if (gpu == state.node->gpus.end() || use.has_wrapped()) continue;
    state.used_bytes[gpu->gpu.name] += use.bytes;
    places_.insert(known.extract(use.pid));
    if (!places_.contains(use.pid)) places_[use.pid] = node::read_place(paths_, use.pid);
    if (Tenant* tenant = tenant_of(state.tenants, gpu->gpu.name, places_[use.pid])) tenant->used_bytes += use.bytes;
  }
}

}  // namespace rocport::agent
