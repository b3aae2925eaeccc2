#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/health/supply.hpp"
#include "agent/recorder/ledger_thread.hpp"
#include "node/snapshot.hpp"

namespace rocport::agent {

constexpr unsigned kGibShift = 30;

// An assignment, and the memory that its container's compute processes hold.
struct Tenant : Assignment {
  std::uint64_t used_bytes = 0;
  // Places in NodeState::claims. Their shares add up to its portion, which is whole if the size of any is unknown.
  std::vector<std::size_t> claims;
  // It has nothing but admin access.
  bool only_watches = false;
  // The users of a claim are above its share together, and this one is above an equal part of it.
  bool overruns_jointly = false;

  bool overruns() const {
    return portion.is_memory() && (overruns_jointly || used_bytes > std::uint64_t{portion.amount} << kGibShift);
  }
};

// All that the agent knows at one moment. Scrapes are served from a copy, and wait for nothing.
struct NodeState {
  std::shared_ptr<const node::NodeSnapshot> node;
  LedgerStatus ledger;
  std::vector<Tenant> tenants;
  // By Gpu::name: of all compute processes, in containers or not.
  std::map<std::string, std::uint64_t> used_bytes;
  // By Gpu::name: the containers that were ended for an overrun.
  std::map<std::string, std::uint64_t> overrun_stops;
  std::vector<ClaimedPart> claims;
  // Empty outside Kubernetes.
  Obstacles obstacles;
};

}  // namespace rocport::agent
