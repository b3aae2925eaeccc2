#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "usage/interval.hpp"
#include "usage/period.hpp"

// Whether the ledgers that a report was made of tell all of its period.
namespace rocport::usage {

struct WatchedTime {
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  // A holding ended unseen in the gap before it.
  bool follows_unseen_end = false;
};

struct NodeCoverage {
  std::vector<WatchedTime> watches;
  // When its books are known to have begun, whatever has become of them since.
  std::optional<std::int64_t> began_ms;

  void began_by(std::int64_t milliseconds);
  // The end of its last watch.
  std::optional<std::int64_t> watched_until() const;
};

struct Coverage {
  std::map<std::string, NodeCoverage> nodes;
  // By their keys, since copies of a ledger repeat them.
  std::map<std::string, Loss> losses;
  // Holdings that count until they were last seen, because nobody saw them end.
  std::uint64_t unseen_ends = 0;

  void add(const Loss& loss);
  void add(const Coverage& other);
};

// One reason why a report is incomplete.
struct Lapse {
  std::string node;
  // "gap", "loss", "silent" or "left".
  std::string kind;
  // A sentence that goes on from "node NAME".
  std::string message;
};

struct GapTolerance {
  std::int64_t milliseconds = 60'000;
  // Also of a gap in which a holding ended.
  bool of_unseen_ends = false;
};

// The losses within `period`, and the gaps up to each node's last watch.
std::vector<Lapse> find_lapses(const Coverage& coverage, const Period& period, GapTolerance tolerance);

}  // namespace rocport::usage
