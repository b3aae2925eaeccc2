#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "agent/recorder/activity.hpp"
#include "agent/recorder/pod_facts.hpp"
#include "core/holdings/claimed_part.hpp"

namespace rocport::agent {

// All that has to outlive the agent. A run is a container's, and goes by the name of its holding file.
struct TrackerState {
  std::string boot_id;
  std::vector<usage::UsageInterval> intervals;
  std::set<std::string> running;
  // Runs whose files can go once the ledger has their intervals.
  std::set<std::string> finished;
  // Those that the ledger lacks. The last may go on, and was last extended at this moment of the steady clock.
  std::vector<usage::Watch> watches;
  std::int64_t watched_ms = 0;
  std::vector<usage::Loss> losses;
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
//
// A part of a claim has one open interval, which is listed and is in the name of one of its users. The runs of all its
// users are waived. They only date its start, and keep it growing while the kubelet is silent.
class Tracker {
 public:
  // `state` may be that of an earlier agent, or of an earlier boot.
  Tracker(TrackerState state, const std::string& boot_id, std::string node);

  // All that are there. Time on any other is unusable from now on.
  void set_gpus(const usage::BilledGpus& gpus);
  void set_busy(BusyGpus busy) { busy_ = std::move(busy); }
  // From now on, time in which the kubelet does not answer is a gap.
  void expect_kubelet() { expects_kubelet_ = true; }

  // A look at the containers: first which of the running ones have ended, then each one that is new.
  void begin_look(Instant now, const std::set<std::string>& ended);
  void add_run(const Holding& holding, bool running);

  void set_assignments(const std::vector<Assignment>& assignments, Instant answered);
  // Of the same answer, after its assignments.
  void set_claims(const std::vector<ClaimedPart>& parts, Instant answered);
  // With `sees_all_runs`, a container that has started and has left no holding file has no GPU.
  void describe_pods(const PodsByUid& pods, bool sees_all_runs);

  // Ends the intervals for which no evidence is left.
  void end_look();

  // Call it when `kept`, part of an earlier state, is in the ledger or the backlog, and its runs' files are gone.
  void forget(const TrackerState& kept);
  // Counts ended intervals for which there is no room, and returns the loss that they are part of.
  const usage::Loss& count_as_lost(const std::vector<usage::UsageInterval>& intervals);

  const TrackerState& state() const { return state_; }
  bool knows_run(const std::string& name) const;
  // By GPU name, since construction.
  const std::map<std::string, double>& gpu_seconds() const { return gpu_seconds_; }

 private:
  // Time of a pod's run that gpu_seconds() lacks, since the run may turn out to be a claim's.
  struct Uncounted {
    std::int64_t first_seen_ms = 0;
    std::int64_t milliseconds = 0;
  };

  usage::UsageInterval& open_interval(const std::string& key, const Assignment& assignment, Instant since);
  usage::UsageInterval& open_listed(const Assignment& assignment, Instant since, Instant answered);
  usage::UsageInterval* interval_for_run(const Holding& holding, const std::string& gpu, bool may_guess);
  usage::UsageInterval* interval_for_assignment(const Assignment& assignment, Instant answered);
  void extend(usage::UsageInterval& interval, Instant until);
  void finish_run(usage::UsageInterval& interval);
  bool watched_since(Instant moment) const;
  bool lacks_its_gpu(const usage::UsageInterval& interval, const ContainerFacts& container) const;
  void update_phase(usage::UsageInterval& interval) const;
  void extend_watch();
  bool awaits_answer(const usage::UsageInterval& run) const;
  void count_runs();
  usage::UsageInterval& open_claim(const ClaimedPart& part, usage::UsageInterval* last, Instant answered);
  bool is_run_of_claim(const usage::UsageInterval& run) const;
  void match_runs_to_claims();

  TrackerState state_;
  std::string node_;
  usage::BilledGpus gpus_;
  // Nothing until the first inventory.
  std::optional<std::set<std::string>> present_;
  BusyGpus busy_;
  // Of pods that the kubelet has not named, by their UIDs.
  std::map<std::string, std::pair<std::string, std::string>> pod_names_;
  bool expects_kubelet_ = false;
  std::optional<Instant> answered_;
  std::map<std::string, double> gpu_seconds_;
  // By an interval's key.
  std::map<std::string, Uncounted> uncounted_;
  // Of the latest answer.
  std::vector<ClaimedPart> claims_;
  Instant now_;
  bool has_looked_ = false;
  unsigned assignments_opened_ = 0;
};

}  // namespace rocport::agent
