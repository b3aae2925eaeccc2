#include "agent/cluster/report_keeper.hpp"

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// Each of 64 partitions may have one, and the report shares 256 KiB with the Node's other annotations.
constexpr std::size_t kLongestReportedReason = 400;

std::string reason_for(const node::GpuStatus& each, const Obstacles& obstacles) {
  if (!each.health.healthy()) return each.health.reason;
  if (!each.policy.offered) return "its pool has offer = false";
  if (!each.is_offered()) return "its card is changing its partition mode";
  const auto obstacle = obstacles.find(each.gpu.name);
  return obstacle != obstacles.end() ? obstacle->second : "";
}

std::vector<kube::ReportedGpu> reported_gpus(const NodeState& state, const std::vector<Assignment>& pods) {
  std::vector<kube::ReportedGpu> gpus;
  for (const node::GpuStatus& each : state.node->gpus) {
    kube::ReportedGpu& gpu = gpus.emplace_back(kube::ReportedGpu{each.gpu.name, each.gpu.card->model, each.is_shared(),
                                                                 each.capacity.offered_gib, each.health.healthy()});
    std::ranges::copy_if(pods, std::back_inserter(gpu.holders),
                         [&](const Assignment& pod) { return pod.gpu == gpu.name; });
    gpu.replicas = each.time_slices();
    std::ranges::copy_if(state.claims, std::back_inserter(gpu.claims),
                         [&](const ClaimedPart& part) { return part.gpu == gpu.name && !part.admin_access; });
    gpu.offered = each.is_offered();
    if (!gpu.healthy) gpu.fault = fault_name(each.health.fault);
    gpu.reason = printable(reason_for(each, state.obstacles).substr(0, kLongestReportedReason));
  }
  return gpus;
}

}  // namespace

const std::string& ReportKeeper::text_for(const NodeState& state, const std::vector<Assignment>& pods,
                                          std::int64_t known_ms) {
  known_s_ = known_ms / 1000;
  kube::NodeReport report{.gpus = reported_gpus(state, pods),
                          .dra = state.node->uses_dra(),
                          .time = report_.time,
                          .heartbeat_seconds = static_cast<unsigned>(heartbeat_.count())};
  if (report == report_ && std::abs(known_s_ - report_.time) < heartbeat_.count()) return text_;
  report.time = known_s_;
  report_ = std::move(report);
  return text_ = kube::write_node_report(report_);
}

std::string ReportKeeper::farewell() const {
  kube::NodeReport report = report_;
  report.time = known_s_;
  report.stopped = true;
  return kube::write_node_report(std::move(report));
}

}  // namespace rocport::agent
