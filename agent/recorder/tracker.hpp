#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "usage/interval.hpp"

namespace rocport::agent {

// What the kubelet has granted to one container on one GPU.
struct Allocation {
  usage::Holder holder;
  std::string gpu;
  unsigned share_gib = 0;
};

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
class Tracker {
 public:
  // `state` may be that of an earlier agent, or of an earlier boot.
  Tracker(TrackerState state, const std::string& boot_id);

  void set_gpus(const usage::BilledGpus& gpus);

  // A look at the containers: first which of the running ones have ended, then each one that is new.
  void begin_look(Instant now, const std::set<std::string>& ended);
  void add_run(const Holding& holding, bool running);

  void set_allocations(const std::vector<Allocation>& allocations, Instant answered);

  // Ends the intervals for which no evidence is left.
  void end_look();

  // Call it when the ledger has all intervals and the finished runs' files are gone.
  void forget_ended();

  const TrackerState& state() const { return state_; }
  bool knows_run(const std::string& name) const;
  // By GPU name, since construction.
  const std::map<std::string, double>& gpu_seconds() const { return gpu_seconds_; }

 private:
  usage::UsageInterval& open_interval(const std::string& key, const std::string& gpu, Instant since);
  usage::UsageInterval* interval_for_run(const Holding& holding, const std::string& gpu, bool may_guess);
  usage::UsageInterval* interval_for_assignment(const Allocation& allocation, Instant answered);
  void extend(usage::UsageInterval& interval, Instant until);
  void finish_run(usage::UsageInterval& interval);
  bool watched_since(Instant moment) const;

  TrackerState state_;
  usage::BilledGpus gpus_;
  std::map<std::string, double> gpu_seconds_;
  Instant now_;
  bool has_looked_ = false;
  unsigned allocations_opened_ = 0;
};

}  // namespace rocport::agent
