#include "agent/node_state.hpp"

#include <set>

namespace rocport::agent {

std::vector<Tenant> tenants_of(const PodSnapshot& pods, const std::vector<CurrentHolder>& holders) {
  std::vector<Tenant> tenants;
  tenants.reserve(pods.holdings.size());
  for (const PodHolding& holding : pods.holdings) tenants.push_back({holding});
  std::set<std::pair<std::string, std::string>> seen;
  for (const CurrentHolder& holder : holders) {
    if (holder.kubernetes || !seen.emplace(holder.container, holder.gpu).second) continue;
    tenants.push_back({{.container = holder.container, .gpu = holder.gpu}});
  }
  return tenants;
}

kube::NodeReport report_of(const std::vector<GpuState>& gpus, const PodSnapshot& pods) {
  kube::NodeReport report;
  for (const GpuState& state : gpus) {
    kube::ReportedGpu& gpu =
        report.gpus.emplace_back(kube::ReportedGpu{.name = state.gpu.name,
                                                   .model = state.gpu.product_name,
                                                   .shared = state.shared_gib.has_value(),
                                                   .total_gib = state.shared_gib.value_or(state.usable_gib),
                                                   .healthy = state.health.healthy()});
    for (const PodHolding& holding : pods.holdings) {
      if (holding.gpu != gpu.name) continue;
      gpu.holders.push_back({holding.pod_namespace + "/" + holding.pod, holding.container,
                             holding.share_gib != 0 ? holding.share_gib : gpu.total_gib});
    }
  }
  return report;
}

}  // namespace rocport::agent
