#pragma once

#include <map>
#include <string>
#include <vector>

#include "agent/metrics/card_readings.hpp"
#include "agent/node_state.hpp"

// docs/reference/metrics.md lists the metrics.
namespace rocport::agent {

// In Prometheus's text format.
std::string metrics_text(const NodeState& state, const std::vector<CardReadings>& cards,
                         const std::map<std::string, bool>& tasks);

}  // namespace rocport::agent
