#pragma once

#include <string>
#include <vector>

#include "kube/node_report.hpp"
#include "scheduler/pod.hpp"

// What `kubectl rocport` shows.
namespace rocport::cli {

struct NodeOverview {
  std::string name;
  bool schedulable = true;
  kube::NodeReport report;
  // Shares that are booked on the node, on a GPU that is not known.
  std::vector<Assignment> unconfirmed;
};

// Replaces the plugin's shares of the shared GPUs with the demands of `pods`, which is how the extender counts.
void count_by_demands(NodeOverview& node, const std::vector<scheduler::SharingPod>& pods);

std::string overview_table(const std::vector<NodeOverview>& nodes, bool with_pods);
std::string overview_json(const std::vector<NodeOverview>& nodes);

}  // namespace rocport::cli
