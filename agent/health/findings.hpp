#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "agent/node_state.hpp"

// What a snapshot's health means for the Node and for each pod.
namespace rocport::agent {

// An agent that has just started takes this long to see again that a reset does not end.
constexpr std::chrono::seconds kResetRediscovery = 2 * kLastingReset;

// How one card stands for one pod, or for the Node. By card, so that its partitions make one event.
struct Finding {
  // With no container. Empty for the Node.
  Holder pod;
  // Its stable name.
  std::string card;
  // Which GPUs have which fault; empty if none has. Unlike `text`, it stays as it is while an error count rises.
  std::string faults;
  std::string text;

  bool operator==(const Finding&) const = default;
};

// A card that is changing mode has none, since its GPUs come and go on purpose.
std::vector<Finding> findings_of(const node::NodeSnapshot& node, const std::vector<Tenant>& tenants);

struct HealthCondition {
  bool unhealthy = false;
  std::string reason;
  std::string message;

  bool operator==(const HealthCondition&) const = default;
};

HealthCondition condition_of(const node::NodeSnapshot& node);

// As "UncorrectableErrors".
std::string condition_reason(Fault fault);

}  // namespace rocport::agent
