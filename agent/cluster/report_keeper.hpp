#pragma once

#include <chrono>
#include <string>

#include "agent/node_state.hpp"
#include "kube/node_report.hpp"

namespace rocport::agent {

// Makes the node report. Each write of a Node goes to all that watch it, so a report that says nothing new keeps its
// time, and so its text, until a heartbeat is due.
class ReportKeeper {
 public:
  explicit ReportKeeper(std::chrono::seconds heartbeat) : heartbeat_(heartbeat) {}

  // `known_ms` is when the older of the snapshot and the kubelet's answer was had.
  const std::string& text_for(const NodeState& state, const std::vector<Assignment>& pods, std::int64_t known_ms);
  // The last report, marked as that of an agent which has stopped.
  std::string farewell() const;

 private:
  const std::chrono::seconds heartbeat_;
  kube::NodeReport report_;
  std::int64_t known_s_ = 0;
  std::string text_;
};

}  // namespace rocport::agent
