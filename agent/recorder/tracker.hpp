#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "usage/interval.hpp"

namespace rocport::agent {

// All that has to outlive the agent. A run is a container's, and goes by the name of its holding file.
struct TrackerState {
  std::string boot_id;
  std::vector<usage::UsageInterval> intervals;
  std::set<std::string> running;
  // Runs whose files can go once the ledger has their intervals.
  std::set<std::string> finished;
};

// Turns sightings of containers and the kubelet's answers into intervals, so that a pod seen both ways has one.
// It touches no file and no clock.
//
// An interval stays open while there is evidence for it, of two kinds. Either may come first, and either may be
// missing:
//
//   listed  run      The interval is                                              It grows with
//   no      certain  a container outside Kubernetes, or a pod with no name yet    each look
//   yes     none     a pod before its container starts, or between its restarts   each answer of the kubelet
//   yes     certain  a pod whose UID matches the holding file's                   both
//   yes     a guess  a pod matched by its GPU alone, since a UID is missing       each answer
//   no      other    over, once a nameless pod has had five seconds to be named   nothing
//
// A guess only keeps one pod from being billed twice, and never adds time. `end_witnessed` is set as each piece of
// evidence goes, if we had looked just before; it decides whether the end is stored as seen or unseen.
class Tracker {
 public:
  // `state` may be that of an earlier agent, or of an earlier boot.
  Tracker(TrackerState state, const std::string& boot_id);

  void set_gpus(const usage::BilledGpus& gpus);

  // A look at the containers: first which of the running ones have ended, then each one that is new.
  void begin_look(Instant now, const std::set<std::string>& ended);
  void add_run(const Holding& holding, bool running);

  void set_assignments(const std::vector<Assignment>& assignments, Instant answered);

  // Ends the intervals for which no evidence is left.
  void end_look();

  // Call it when the ledger has all intervals and the finished runs' files are gone.
  void forget_ended();

  const TrackerState& state() const { return state_; }
  bool knows_run(const std::string& name) const;
  // By GPU name, since construction.
  const std::map<std::string, double>& gpu_seconds() const { return gpu_seconds_; }

 private:
  usage::UsageInterval& open_interval(const std::string& key, const Assignment& assignment, Instant since);
  usage::UsageInterval* interval_for_run(const Holding& holding, const std::string& gpu, bool may_guess);
  usage::UsageInterval* interval_for_assignment(const Assignment& assignment, Instant answered);
  void extend(usage::UsageInterval& interval, Instant until);
  void finish_run(usage::UsageInterval& interval);
  bool watched_since(Instant moment) const;

  TrackerState state_;
  usage::BilledGpus gpus_;
  std::map<std::string, double> gpu_seconds_;
  Instant now_;
  bool has_looked_ = false;
  unsigned assignments_opened_ = 0;
};

}  // namespace rocport::agent
