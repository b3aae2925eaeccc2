#include "scheduler/cluster.hpp"

#include <algorithm>
#include <limits>

namespace rocport::scheduler {

Cluster::Generation Cluster::now() {
  const std::lock_guard lock(mutex_);
  return ++clock_;
}

void Cluster::set_report(const std::string& node, kube::NodeReport report) {
  const std::lock_guard lock(mutex_);
  Node& entry = nodes_[node];
  entry.seen = clock_;
  // Most changes of a Node are the kubelet's, or the agent's heartbeats.
  if (!report.gpus.empty() && report.gpus == entry.report.gpus) return;
  entry.report = std::move(report);
  refresh(node);
}

void Cluster::drop_reports_before(Generation generation) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> gone;
  for (const auto& [name, node] : nodes_) {
    if (node.seen < generation) gone.push_back(name);
  }
  for (const std::string& name : gone) {
    nodes_[name].report = {};
    refresh(name);
  }
}

void Cluster::set_pod(SharingPod pod) {
  const std::lock_guard lock(mutex_);
  add(std::move(pod), clock_, false);
}

void Cluster::drop_pod(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  remove(uid);
}

void Cluster::drop_pods_before(Generation generation) {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> gone;
  for (const auto& [uid, placement] : placements_) {
    if (placement.seen < generation) gone.push_back(uid);
  }
  for (const std::string& uid : gone) remove(uid);
}

bool Cluster::has_pod(const std::string& uid) const {
  const std::lock_guard lock(mutex_);
  return placements_.contains(uid);
}

Fit Cluster::reserve(const SharingPod& pod) {
  const std::lock_guard lock(mutex_);
  remove_reservation(pod.uid);
  // An earlier pod of this name whose end has not reached us yet: see NodeCapacity::departed.
  const auto node = nodes_.find(pod.node);
  if (node != nodes_.end() && std::ranges::count(node->second.pods, pod.name, &SharingPod::name) != 0) {
    return Fit::kUncertain;
  }
  const Fit fit = judge(capacity_of(pod.node), pod);
  // No list can disprove a binding whose request is still under way.
  if (fit == Fit::kFits && !placements_.contains(pod.uid)) add(pod, std::numeric_limits<Generation>::max(), true);
  return fit;
}

void Cluster::settle(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  if (const auto found = placements_.find(uid); found != placements_.end()) found->second.seen = clock_;
}

void Cluster::release(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  remove_reservation(uid);
}

std::vector<Fit> Cluster::fits(const SharingPod& pod, std::span<const std::string> nodes,
                               std::chrono::milliseconds patience) {
  using Clock = std::chrono::steady_clock;
  constexpr int kPriceOfWaiting = 20;
  constexpr std::chrono::seconds kCredit{20};
  std::vector<Fit> answers(nodes.size());
  const auto fits_somewhere = [&] {
    std::ranges::transform(nodes, answers.begin(),
                           [&](const std::string& node) { return judge(capacity_of(node), pod); });
    return std::ranges::find(answers, Fit::kFits) != answers.end();
  };
  std::unique_lock lock(mutex_);
  const Clock::time_point start = Clock::now();
  if (!fits_somewhere() && patience.count() > 0 && waits_paid_until_ < start + kCredit) {
    changed_.wait_for(lock, patience, fits_somewhere);
    waits_paid_until_ = std::max(waits_paid_until_, start) + (Clock::now() - start) * kPriceOfWaiting;
  }
  return answers;
}

std::vector<int> Cluster::scores(const SharingPod& pod, std::span<const std::string> nodes, Strategy strategy) const {
  std::vector<int> answers(nodes.size());
  const std::lock_guard lock(mutex_);
  std::ranges::transform(nodes, answers.begin(),
                         [&](const std::string& node) { return score(capacity_of(node), pod, strategy); });
  return answers;
}

const NodeCapacity& Cluster::capacity_of(const std::string& node) const {
  static const NodeCapacity none;
  const auto found = nodes_.find(node);
  return found == nodes_.end() ? none : found->second.capacity;
}

void Cluster::refresh(const std::string& node) {
  Node& entry = nodes_[node];
  entry.capacity = capacity_on(entry.report, entry.pods);
  if (entry.report.gpus.empty() && entry.pods.empty()) nodes_.erase(node);
  changed_.notify_all();
}

void Cluster::add(SharingPod pod, Generation seen, bool reserved) {
  remove(pod.uid);
  const Placement& placement = placements_[pod.uid] = {pod.node, seen, reserved};
  nodes_[placement.node].pods.push_back(std::move(pod));
  refresh(placement.node);
}

void Cluster::remove(const std::string& uid) {
  const auto placement = placements_.extract(uid);
  if (!placement) return;
  std::erase_if(nodes_[placement.mapped().node].pods, [&](const SharingPod& pod) { return pod.uid == uid; });
  refresh(placement.mapped().node);
}

void Cluster::remove_reservation(const std::string& uid) {
  if (const auto found = placements_.find(uid); found != placements_.end() && found->second.reserved) remove(uid);
}

}  // namespace rocport::scheduler
