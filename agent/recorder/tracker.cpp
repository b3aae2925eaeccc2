#include "agent/recorder/tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace rocport::agent {
namespace {

// How long the interval of a pod that has ended waits for the kubelet to name it.
constexpr std::int64_t kNamingWaitMs = 5000;
// By how much a container's start, told in whole seconds, can precede the first answer that lists it.
constexpr std::int64_t kListingDelayMs = 10'000;
// For a GPU or a kubelet that comes and goes without end. The ledger normally has the oldest long before they go.
constexpr std::size_t kMostPhases = 64;
constexpr std::size_t kMostWatches = 1000;

bool is_named(const usage::UsageInterval& interval) {
  return !interval.assignment.holder.pod.empty();
}

bool has_certain_run(const usage::UsageInterval& interval) {
  return !interval.run.empty() && !interval.run_is_guess;
}

// Claims and their runs are matched apart.
bool is_open_pod_on(const usage::UsageInterval& interval, const std::string& gpu) {
  return interval.ending == usage::Ending::open && interval.kubernetes && interval.gpu.name == gpu &&
         interval.claim.empty() && !interval.waived;
}

bool same_uid(const std::string& one, const std::string& other) {
  return !one.empty() && one == other;
}

bool either_unknown(const std::string& one_uid, const std::string& other_uid) {
  return one_uid.empty() || other_uid.empty();
}

}  // namespace

Tracker::Tracker(TrackerState state, const std::string& boot_id, std::string node)
    : state_(std::move(state)), node_(std::move(node)) {
  const bool rebooted = std::exchange(state_.boot_id, boot_id) != boot_id;
  if (rebooted) {
    state_.finished.merge(state_.running);
    state_.watched_ms = -usage::kLongestGapMs - 1;
  }
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.ending == usage::Ending::open && rebooted) interval.ending = usage::Ending::unseen;
    // A state that names no node is this one's.
    if (interval.phases.front().node.empty()) interval.phases.front().node = node_;
    update_phase(interval);
  }
}

void Tracker::set_gpus(const usage::BilledGpus& gpus) {
  // A GPU that has gone is remembered, for holdings that are still to be read.
  std::set<std::string>& present = present_.emplace();
  for (const auto& [name, gpu] : gpus) {
    present.insert(name);
    gpus_[name] = gpu;
    gpu_seconds_.try_emplace(name);
  }
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.gpu.device_id.empty() && gpus.contains(interval.gpu.name)) interval.gpu = gpus.at(interval.gpu.name);
  }
}

void Tracker::begin_look(Instant now, const std::set<std::string>& ended) {
  now_ = now;
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.ending != usage::Ending::open) continue;
    if (ended.contains(interval.run)) finish_run(interval);
    if (has_certain_run(interval)) extend(interval, now);
  }
  for (const std::string& run : ended) state_.finished.insert(state_.running.extract(run));
}

void Tracker::add_run(const Holding& holding, bool running) {
  const std::string run = holding_name(holding.key);
  (running ? state_.running : state_.finished).insert(run);
  const bool of_this_boot = holding.key.process.boot_id == state_.boot_id;
  for (const Assignment& assignment : holding.assignments()) {
    const std::string& gpu = assignment.gpu;
    usage::UsageInterval* interval = nullptr;
    if (holding.kubernetes && of_this_boot) {
      interval = interval_for_run(holding, gpu, running || watched_since(holding.since));
    }
    if (interval == nullptr) {
      interval = &open_interval(fmt::format("{}/{}", run, gpu), assignment, holding.since);
      interval->kubernetes = holding.kubernetes;
      if (holding.kubernetes) interval->set_portion(interval->gpu.least_portion());
    }
    if (!of_this_boot) {
      interval->ending = usage::Ending::unseen;
      continue;
    }
    interval->run = run;
    const bool was_denied = interval->is_denied();
    interval->had_run = true;
    if (std::string& image = interval->assignment.holder.image; image.empty()) image = holding.holder.image;
    if (was_denied) update_phase(*interval);
    interval->run_is_guess =
        is_named(*interval) && !same_uid(interval->assignment.holder.pod_uid, holding.holder.pod_uid);
    if (!interval->run_is_guess) extend(*interval, running ? now_ : holding.since);
    if (!running) finish_run(*interval);
  }
}

void Tracker::set_assignments(const std::vector<Assignment>& assignments, Instant answered) {
  answered_ = answered;
  for (usage::UsageInterval& interval : state_.intervals) {
    if (std::exchange(interval.listed, false)) interval.end_witnessed = watched_since(interval.until);
  }
  for (const Assignment& assignment : assignments) {
    usage::UsageInterval* interval = interval_for_assignment(assignment, answered);
    if (interval == nullptr) interval = &open_listed({.gpu = assignment.gpu}, answered, answered);
    Holder holder = assignment.holder;
    if (!is_named(*interval)) {
      interval->run_is_guess = !same_uid(interval->assignment.holder.pod_uid, holder.pod_uid);
    } else if (holder.pod_uid.empty()) {
      holder.pod_uid = interval->assignment.holder.pod_uid;
    }
    holder.image = interval->assignment.holder.image;
    interval->assignment.holder = std::move(holder);
    interval->set_portion(assignment.portion);
    interval->listed = true;
    extend(*interval, answered);
  }
}

void Tracker::describe_pods(const PodsByUid& pods, bool sees_all_runs) {
  pod_names_.clear();
  for (const auto& [uid, pod] : pods) pod_names_[uid] = {pod.pod_namespace, pod.name};
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.ending != usage::Ending::open || !interval.kubernetes) continue;
    Holder& holder = interval.assignment.holder;
    const auto has_its_name = [&](const auto& each) {
      return each.second.pod_namespace == holder.pod_namespace && each.second.name == holder.pod;
    };
    const auto found = holder.pod_uid.empty() ? std::ranges::find_if(pods, has_its_name) : pods.find(holder.pod_uid);
    if (found == pods.end()) continue;
    const PodFacts& pod = found->second;
    interval.labels.of_pod = pod.labels.of_pod;
    if (!pod.labels.of_namespace.empty()) interval.labels.of_namespace = pod.labels.of_namespace;
    const auto container = pod.containers.find(holder.container);
    if (container == pod.containers.end()) continue;
    holder.image = container->second.image;
    if (!sees_all_runs || !pod.needs_hook || !interval.claim.empty()) continue;
    if (!lacks_its_gpu(interval, container->second)) continue;
    interval.denied_until_ms = interval.until.steady_ms;
    for (usage::Phase& phase : interval.phases) phase.usable = false;
  }
}

void Tracker::end_look() {
  extend_watch();
  match_runs_to_claims();
  for (usage::UsageInterval& interval : state_.intervals) {
    update_phase(interval);
    if (interval.ending != usage::Ending::open || interval.listed || has_certain_run(interval)) continue;
    if (interval.is_nameless_pod() && now_.steady_ms - interval.until.steady_ms < kNamingWaitMs) continue;
    interval.ending = interval.end_witnessed ? usage::Ending::seen : usage::Ending::unseen;
    // Only now, since an open interval that has a name is matched by it.
    Holder& holder = interval.assignment.holder;
    if (const auto names = pod_names_.find(holder.pod_uid); names != pod_names_.end() && !is_named(interval)) {
      std::tie(holder.pod_namespace, holder.pod) = names->second;
    }
  }
  count_runs();
  has_looked_ = true;
}

void Tracker::forget(const TrackerState& kept) {
  std::map<std::string_view, const usage::UsageInterval*> by_key;
  for (const usage::UsageInterval& interval : kept.intervals) by_key[interval.key] = &interval;
  std::erase_if(state_.intervals, [&](const usage::UsageInterval& interval) {
    const auto known = by_key.find(interval.key);
    return known != by_key.end() && known->second->ending != usage::Ending::open;
  });
  for (usage::UsageInterval& interval : state_.intervals) {
    const auto known = by_key.find(interval.key);
    if (known == by_key.end()) continue;
    interval.activity.busy_ms -= known->second->activity.busy_ms;
    interval.activity.measured_ms -= known->second->activity.measured_ms;
  }
  for (const std::string& run : kept.finished) state_.finished.erase(run);
  for (const usage::Loss& loss : kept.losses) std::erase(state_.losses, loss);
  for (const usage::Watch& watch : kept.watches) {
    const auto ours = std::ranges::find(state_.watches, watch.start_ms, &usage::Watch::start_ms);
    if (ours == state_.watches.end()) continue;
    // A ledger that replaces this one must not vouch for the time whose holdings it lacks.
    ours->start_ms = watch.end_ms;
    if (ours->start_ms >= ours->end_ms && std::next(ours) != state_.watches.end()) state_.watches.erase(ours);
  }
}

const usage::Loss& Tracker::count_as_lost(const std::vector<usage::UsageInterval>& intervals) {
  if (state_.losses.empty()) {
    state_.losses.push_back({fmt::format("{}.lost.{}", state_.boot_id, now_.steady_ms), node_, now_.wall_ms});
  }
  usage::Loss& loss = state_.losses.back();
  for (const usage::UsageInterval& interval : intervals) {
    loss.start_ms = std::min(loss.start_ms, interval.since.wall_ms);
  }
  loss.end_ms = now_.wall_ms;
  loss.holdings += std::ranges::count(intervals, false, &usage::UsageInterval::waived);
  return loss;
}

bool Tracker::knows_run(const std::string& name) const {
  return state_.running.contains(name) || state_.finished.contains(name);
}

usage::UsageInterval& Tracker::open_interval(const std::string& key, const Assignment& assignment, Instant since) {
  const std::string& gpu = assignment.gpu;
  const auto known = gpus_.find(gpu);
  return state_.intervals.emplace_back(usage::UsageInterval{
      .key = key,
      .assignment = assignment,
      .gpu = known != gpus_.end() ? known->second : usage::BilledGpu{.name = gpu, .model = "unknown"},
      .since = since,
      .until = since,
      .phases = {{since.steady_ms, node_}}});
}

usage::UsageInterval& Tracker::open_listed(const Assignment& assignment, Instant since, Instant answered) {
  // Nodes that are containers of one host share its boot and its clock.
  const std::string key =
      fmt::format("{}.pod.{}.{}.{}", state_.boot_id, answered.steady_ms, ++assignments_opened_, node_);
  usage::UsageInterval& interval = open_interval(key, assignment, since);
  interval.kubernetes = true;
  return interval;
}

// The interval of the same pod, else one that the kubelet has listed and that cannot be told apart from it.
usage::UsageInterval* Tracker::interval_for_run(const Holding& holding, const std::string& gpu, bool may_guess) {
  usage::UsageInterval* guess = nullptr;
  for (usage::UsageInterval& interval : state_.intervals) {
    if (!is_open_pod_on(interval, gpu) || !interval.run.empty()) continue;
    if (same_uid(interval.assignment.holder.pod_uid, holding.holder.pod_uid)) return &interval;
    if (may_guess && interval.listed && either_unknown(interval.assignment.holder.pod_uid, holding.holder.pod_uid)) {
      guess = &interval;
    }
  }
  return guess;
}

// The interval that has this name, else the same pod's that has none yet, else one that cannot be told apart from it.
usage::UsageInterval* Tracker::interval_for_assignment(const Assignment& assignment, Instant answered) {
  const Holder& wanted = assignment.holder;
  usage::UsageInterval* same_pod = nullptr;
  usage::UsageInterval* guess = nullptr;
  for (usage::UsageInterval& interval : state_.intervals) {
    if (!is_open_pod_on(interval, assignment.gpu)) continue;
    const Holder& holder = interval.assignment.holder;
    const bool same = same_uid(holder.pod_uid, wanted.pod_uid);
    if (!same && !either_unknown(holder.pod_uid, wanted.pod_uid)) continue;
    if (is_named(interval)) {
      if (holder.pod_namespace == wanted.pod_namespace && holder.pod == wanted.pod &&
          holder.container == wanted.container) {
        return &interval;
      }
    } else if (same) {
      same_pod = &interval;
    } else if (!interval.run.empty() || answered.steady_ms - interval.since.steady_ms < kNamingWaitMs) {
      // A long run that is over may be the GPU's previous holder, whose hours a guess must not pass on.
      guess = &interval;
    }
  }
  return same_pod != nullptr ? same_pod : guess;
}

void Tracker::extend(usage::UsageInterval& interval, Instant until) {
  const std::int64_t milliseconds = until.steady_ms - interval.until.steady_ms;
  if (milliseconds <= 0) return;
  if (interval.is_nameless_pod()) {
    uncounted_.try_emplace(interval.key, Uncounted{now_.steady_ms}).first->second.milliseconds += milliseconds;
  } else {
    gpu_seconds_[interval.gpu.name] += static_cast<double>(milliseconds) / 1000 * interval.fraction();
  }
  if (const auto busy = busy_.find(interval.gpu.name); busy != busy_.end() && milliseconds <= usage::kLongestGapMs) {
    interval.activity.measured_ms += milliseconds;
    interval.activity.busy_ms += (milliseconds * busy->second + 50) / 100;
  }
  interval.until = until;
}

// Whether the kubelet has yet to have its chance of naming the run's pod.
bool Tracker::awaits_answer(const usage::UsageInterval& run) const {
  const auto known = uncounted_.find(run.key);
  return known == uncounted_.end() || !answered_ || answered_->steady_ms - known->second.first_seen_ms < kNamingWaitMs;
}

void Tracker::count_runs() {
  for (const usage::UsageInterval& run : state_.intervals) {
    const auto known = uncounted_.find(run.key);
    const bool goes_on = run.ending == usage::Ending::open && run.is_nameless_pod();
    if (known == uncounted_.end() || (goes_on && expects_kubelet_ && awaits_answer(run))) continue;
    const auto milliseconds = static_cast<double>(std::exchange(known->second.milliseconds, 0));
    if (!run.waived) gpu_seconds_[run.gpu.name] += milliseconds / 1000 * run.fraction();
    if (!goes_on) uncounted_.erase(known);
  }
}

void Tracker::finish_run(usage::UsageInterval& interval) {
  if (has_certain_run(interval)) {
    interval.end_witnessed = watched_since(interval.until);
    if (interval.end_witnessed) extend(interval, now_);
  }
  interval.run.clear();
}

bool Tracker::watched_since(Instant moment) const {
  return has_looked_ && now_.steady_ms - moment.steady_ms <= usage::kLongestGapMs;
}

// The hook books before a container starts. One that started before we knew of its grant may have run and been
// cleared away unseen, and a run of the same pod on the same GPU may be either container's.
bool Tracker::lacks_its_gpu(const usage::UsageInterval& interval, const ContainerFacts& container) const {
  const std::string& uid = interval.assignment.holder.pod_uid;
  return interval.listed && !uid.empty() && container.started_ms != 0 &&
         container.started_ms >= interval.since.wall_ms - kListingDelayMs &&
         std::ranges::none_of(state_.intervals, [&](const usage::UsageInterval& each) {
           return each.had_run && each.gpu.name == interval.gpu.name && each.assignment.holder.pod_uid == uid;
         });
}

void Tracker::update_phase(usage::UsageInterval& interval) const {
  if (interval.ending != usage::Ending::open) return;
  std::vector<usage::Phase>& phases = interval.phases;
  const bool usable =
      !interval.is_denied() && (present_ ? present_->contains(interval.gpu.name) : phases.back().usable);
  if (phases.back().node == node_ && phases.back().usable == usable) return;
  if (phases.back().from_ms == interval.until.steady_ms) phases.pop_back();
  if (phases.size() == kMostPhases) phases.erase(phases.begin());
  phases.push_back({interval.until.steady_ms, node_, usable});
}

void Tracker::extend_watch() {
  if (expects_kubelet_ && (!answered_ || now_.steady_ms - answered_->steady_ms > usage::kLongestGapMs)) return;
  std::vector<usage::Watch>& watches = state_.watches;
  const bool goes_on = now_.steady_ms - std::exchange(state_.watched_ms, now_.steady_ms) <= usage::kLongestGapMs;
  if (goes_on && !watches.empty() && watches.back().node == node_) {
    watches.back().end_ms = std::max(watches.back().end_ms, now_.wall_ms);
    return;
  }
  if (watches.size() == kMostWatches) watches.erase(watches.begin());
  watches.push_back({node_, now_.wall_ms, now_.wall_ms});
}

}  // namespace rocport::agent
