#include "agent/overrun/decision.hpp"

#include <algorithm>
#include <tuple>

namespace rocport::agent {
namespace {

// KFD refuses an allocation beyond this. 0 if it is unknown.
std::uint64_t most_bytes_of(const Gpu& gpu) {
  return std::max(gpu.vram_bytes.value_or(0), gpu.card->unified_memory ? gpu.card->gtt_bytes.value_or(0) : 0);
}

std::string doubt_about(const node::GpuStatus& gpu, const node::NodeSnapshot& node,
                        const std::vector<ProcessUse>& uses) {
  if (!node.settings_trouble.empty()) return "the settings are in trouble";
  if (!node.inventory_trouble.empty()) return "the GPUs cannot be read";
  if (!gpu.health.healthy()) return "the GPU is unhealthy";
  if (std::ranges::count(node.inventory.gpus, gpu.gpu.kfd_gpu_id, &Gpu::kfd_gpu_id) != 1) {
    return "KFD has one id for several GPUs";
  }
  const std::uint64_t most = most_bytes_of(gpu.gpu);
  std::uint64_t sum = 0;
  // A count that is impossible by itself speaks only against its own container.
  for (const ProcessUse& use : uses) {
    if (use.kfd_gpu_id == gpu.gpu.kfd_gpu_id && use.bytes <= most) sum += use.bytes;
  }
  return sum > most ? "KFD counts more memory than the GPU has" : "";
}

// False if the container has no share of the GPU, has more than a share, or cannot be told from another.
bool find_share(Overrun& overrun, const std::vector<Assignment>& entitlements) {
  for (const auto& [holder, gpu, portion] : entitlements) {
    if (gpu != overrun.gpu || holder.container != overrun.container.name) continue;
    if (holder.pod_uid != overrun.container.pod_uid) continue;
    if (!portion.is_memory() || (overrun.share_gib != 0 && holder != overrun.holder)) return false;
    overrun.holder = holder;
    overrun.share_gib += portion.amount;
  }
  return overrun.share_gib != 0;
}

// Every container that uses the GPU, above its share or not.
std::vector<Overrun> users_of(const node::GpuStatus& gpu, const std::vector<ProcessUse>& uses) {
  std::vector<Overrun> users;
  for (const ProcessUse& use : uses) {
    if (use.kfd_gpu_id != gpu.gpu.kfd_gpu_id || !use.container) continue;
    auto user = std::ranges::find(users, *use.container, &Overrun::container);
    if (user == users.end()) {
      user = users.insert(user, {.container = *use.container,
                                 .gpu = gpu.gpu.name,
                                 .pci_address = gpu.gpu.pci_address,
                                 .kfd_gpu_id = use.kfd_gpu_id,
                                 .grace = std::chrono::seconds(gpu.policy.overrun_grace_seconds)});
    }
    user->processes.push_back(use.process);
    if (use.bytes > most_bytes_of(gpu.gpu)) {
      user->doubt = "KFD's count for one of its processes is impossible";
    } else {
      user->used_bytes += use.bytes;
    }
  }
  return users;
}

bool goes_on(const Overrun& before, const Overrun& now) {
  const auto terms = [](const Overrun& each) {
    return std::tie(each.holder, each.kfd_gpu_id, each.share_gib, each.grace, each.doubt);
  };
  // With no process in common, the memory was freed in between.
  return terms(before) == terms(now) &&
         std::ranges::find_first_of(now.processes, before.processes) != now.processes.end();
}

}  // namespace

std::vector<Assignment> entitlements_of(const std::vector<Tenant>& tenants, const PodsByUid& pods) {
  std::vector<Assignment> entitlements;
  for (const Assignment& booked : tenants) {
    ContainerFacts facts;
    if (const auto pod = pods.find(booked.holder.pod_uid); pod != pods.end()) {
      const PodFacts& known = pod->second;
      // The UID is that of the devices' last pod.
      if (known.name != booked.holder.pod || known.pod_namespace != booked.holder.pod_namespace) continue;
      if (known.containers.contains(booked.holder.container)) facts = known.containers.at(booked.holder.container);
    }
    if (facts.hands_on_claims) continue;
    Portion& portion = entitlements.emplace_back(booked).portion;
    if (portion.is_memory()) portion.amount = std::max(portion.amount, facts.asked_gib);
  }
  return entitlements;
}

std::vector<Overrun> find_overruns(const node::NodeSnapshot& node, const std::vector<Assignment>& entitlements,
                                   const std::vector<ProcessUse>& uses) {
  std::vector<Overrun> overruns;
  for (const node::GpuStatus& gpu : node.gpus) {
    if (!gpu.policy.stops_overruns || !gpu.is_present()) continue;
    for (Overrun& user : users_of(gpu, uses)) {
      if (!find_share(user, entitlements)) continue;
      if (user.doubt.empty() && user.used_bytes <= std::uint64_t{user.share_gib} << kGibShift) continue;
      if (user.doubt.empty()) user.doubt = doubt_about(gpu, node, uses);
      overruns.push_back(std::move(user));
    }
  }
  return overruns;
}

const Overrun* earlier_of(const Overrun& overrun, const std::vector<Overrun>& earlier) {
  const auto found = std::ranges::find_if(
      earlier, [&](const Overrun& each) { return each.container == overrun.container && each.gpu == overrun.gpu; });
  return found != earlier.end() ? &*found : nullptr;
}

std::vector<Overrun> time_overruns(std::vector<Overrun> found, const std::vector<Overrun>& earlier, SampleTime began,
                                   SampleTime ended) {
  for (Overrun& overrun : found) {
    const Overrun* before = earlier_of(overrun, earlier);
    if (overrun.doubt.empty() && ended - (before != nullptr ? before->seen : began) > kLongestSampleGap) {
      overrun.doubt = "a sample came late";
    }
    overrun.since = before != nullptr && goes_on(*before, overrun) ? before->since : ended;
    overrun.seen = began;
  }
  return found;
}

}  // namespace rocport::agent
