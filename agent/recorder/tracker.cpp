#include "agent/recorder/tracker.hpp"

#include <algorithm>
#include <utility>

#include "core/sys/error.hpp"

namespace rocport::agent {
namespace {

// Looks and answers come every second. After a longer gap, an end that we find may lie anywhere within it.
constexpr std::int64_t kLongestGapMs = 5000;
// How long the interval of a pod that has ended waits for the kubelet to name it.
constexpr std::int64_t kNamingWaitMs = 5000;

bool is_named(const usage::UsageInterval& interval) {
  return !interval.assignment.holder.pod.empty();
}

bool has_certain_run(const usage::UsageInterval& interval) {
  return !interval.run.empty() && !interval.run_is_guess;
}

bool is_open_pod_on(const usage::UsageInterval& interval, const std::string& gpu) {
  return interval.ending == usage::Ending::open && interval.kubernetes && interval.gpu.name == gpu;
}

bool same_uid(const std::string& one, const std::string& other) {
  return !one.empty() && one == other;
}

bool either_unknown(const std::string& one_uid, const std::string& other_uid) {
  return one_uid.empty() || other_uid.empty();
}

}  // namespace

Tracker::Tracker(TrackerState state, const std::string& boot_id) : state_(std::move(state)) {
  if (std::exchange(state_.boot_id, boot_id) == boot_id) return;
  state_.finished.merge(state_.running);
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.ending == usage::Ending::open) interval.ending = usage::Ending::unseen;
  }
}

void Tracker::set_gpus(const usage::BilledGpus& gpus) {
  // A GPU that has gone is remembered, for holdings that are still to be read.
  for (const auto& [name, gpu] : gpus) {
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
      // Until the kubelet tells its size, a share counts as the least that it can be.
      if (holding.kubernetes && interval->gpu.shared) interval->assignment.portion = Portion::memory(1);
    }
    if (!of_this_boot) {
      interval->ending = usage::Ending::unseen;
      continue;
    }
    interval->run = run;
    interval->run_is_guess =
        is_named(*interval) && !same_uid(interval->assignment.holder.pod_uid, holding.holder.pod_uid);
    if (!interval->run_is_guess) extend(*interval, running ? now_ : holding.since);
    if (!running) finish_run(*interval);
  }
}

void Tracker::set_assignments(const std::vector<Assignment>& assignments, Instant answered) {
  for (usage::UsageInterval& interval : state_.intervals) {
    if (std::exchange(interval.listed, false)) interval.end_witnessed = watched_since(interval.until);
  }
  for (const Assignment& assignment : assignments) {
    usage::UsageInterval* interval = interval_for_assignment(assignment, answered);
    if (interval == nullptr) {
      const std::string key = fmt::format("{}.pod.{}.{}", state_.boot_id, answered.steady_ms, ++assignments_opened_);
      interval = &open_interval(key, {.gpu = assignment.gpu}, answered);
      interval->kubernetes = true;
    }
    Holder holder = assignment.holder;
    if (!is_named(*interval)) {
      interval->run_is_guess = !same_uid(interval->assignment.holder.pod_uid, holder.pod_uid);
    } else if (holder.pod_uid.empty()) {
      holder.pod_uid = interval->assignment.holder.pod_uid;
    }
    interval->assignment.holder = std::move(holder);
    Portion& portion = interval->assignment.portion = assignment.portion;
    if (portion.is_memory()) portion.amount = std::min(portion.amount, interval->gpu.gib);
    interval->listed = true;
    extend(*interval, answered);
  }
}

void Tracker::end_look() {
  for (usage::UsageInterval& interval : state_.intervals) {
    if (interval.ending != usage::Ending::open || interval.listed || has_certain_run(interval)) continue;
    if (interval.kubernetes && !is_named(interval) && now_.steady_ms - interval.until.steady_ms < kNamingWaitMs) {
      continue;
    }
    interval.ending = interval.end_witnessed ? usage::Ending::seen : usage::Ending::unseen;
  }
  has_looked_ = true;
}

void Tracker::forget_ended() {
  std::erase_if(state_.intervals,
                [](const usage::UsageInterval& interval) { return interval.ending != usage::Ending::open; });
  state_.finished.clear();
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
      .until = since});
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
  gpu_seconds_[interval.gpu.name] += static_cast<double>(milliseconds) / 1000 * interval.fraction();
  interval.until = until;
}

void Tracker::finish_run(usage::UsageInterval& interval) {
  if (has_certain_run(interval)) {
    interval.end_witnessed = watched_since(interval.until);
    if (interval.end_witnessed) extend(interval, now_);
  }
  interval.run.clear();
}

bool Tracker::watched_since(Instant moment) const {
  return has_looked_ && now_.steady_ms - moment.steady_ms <= kLongestGapMs;
}

}  // namespace rocport::agent
