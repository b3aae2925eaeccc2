#pragma once

#include <optional>
#include <string>

#include "agent/recorder/tracker.hpp"

// One write of the ledger, with all of it that touches the ledger's disk.
namespace rocport::agent {

struct Commit {
  HostPaths paths;
  std::string node;
  TrackerState state;
  // Whether to read every page first.
  bool checks_pages = false;
};

struct Committed {
  // What the tracker can forget.
  TrackerState state;
  // Empty if it went well.
  std::string trouble;
  bool backlog_remains = false;
  // What the hook has dropped while the agent was away.
  std::optional<usage::Loss> dropped;
  unsigned damaged_ledgers = 0;
};

// Makes or migrates the ledger as needed, and replaces one that is damaged.
Committed commit_to_ledger(Commit commit);

}  // namespace rocport::agent
