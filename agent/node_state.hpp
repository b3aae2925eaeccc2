#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/recorder/ledger_thread.hpp"
#include "node/snapshot.hpp"

namespace rocport::agent {

constexpr unsigned kGibShift = 30;

// An assignment, and the memory that its container's compute processes hold.
struct Tenant : Assignment {
  std::uint64_t used_bytes = 0;

  bool overruns() const { return portion.is_memory() && used_bytes > std::uint64_t{portion.amount} << kGibShift; }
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
};

}  // namespace rocport::agent
