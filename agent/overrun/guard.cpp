#include "agent/overrun/guard.hpp"

#include <algorithm>
#include <utility>

#include "agent/overrun/processes.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"
#include "node/daemon/service.hpp"

namespace rocport::agent {
namespace {

constexpr std::chrono::seconds kSettingsPatience{3};
constexpr std::chrono::milliseconds kSamplePatience{300};
constexpr const char* kUnprivileged =
    "on_overrun is \"stop\", but overruns are only reported: the agent must have both CAP_KILL and that setting when "
    "it starts. Grant the first as rocport-agent(8) says, and restart it";

bool wants_stops(const Settings& settings) {
  return std::ranges::any_of(settings.pools, [](const Pool& pool) { return pool.policy.stops_overruns; });
}

}  // namespace

void confine_agent(const HostPaths& paths) {
  node::confine_service(node::Keep::killing);
  if (!node::may_kill()) return;
  try {
    const auto read = [file = paths.settings] { return wants_stops(read_settings(file)); };
    if (Errand<bool>().run(read, kSettingsPatience).value_or(false)) return;
  } catch (const Error&) {
    // The task "settings" tells of it.
  }
  node::give_up_killing();
}

class OverrunGuard::Sampler {
 public:
  explicit Sampler(const HostPaths& paths) : paths_(paths), processes_(paths) {}

  Outcome take(const Round& round) {
    // After a failure every grace starts anew.
    const std::vector<Overrun> earlier = std::exchange(overruns_, {});
    std::vector<Overrun> found = find_overruns(*round.node, round.entitlements, processes_.read());
    for (Overrun& overrun : found) {
      if (overrun.doubt.empty()) overrun.doubt = round.doubt;
      // The snapshot tells only of a reset that lasts.
      if (overrun.doubt.empty() && refuses_sensor_reads(paths_.pci_device(overrun.pci_address))) {
        overrun.doubt = "the GPU does not answer, as in a reset";
      }
    }
    overruns_ = time_overruns(std::move(found), earlier, round.began, std::chrono::steady_clock::now());
    for (const Overrun& overrun : overruns_) {
      const Overrun* before = earlier_of(overrun, earlier);
      if (overrun.doubt.empty() || (before != nullptr && before->doubt == overrun.doubt)) continue;
      log_event("{} is not stopped, and its grace starts anew: {}", container_text(overrun.holder), overrun.doubt);
    }
    // The settings and the GPUs' ids are read only every few seconds, so a stop waits until they have just been.
    const bool node_is_new = std::exchange(node_, round.node) != round.node;
    return {node_is_new ? stop_those_due() : std::vector<Overrun>(), trouble_};
  }

 private:
  std::vector<Overrun> stop_those_due() {
    std::vector<Overrun> stopped;
    trouble_.clear();
    for (const Overrun& overrun : overruns_) {
      try {
        if (overrun.is_due() && processes_.end_container(overrun)) stopped.push_back(overrun);
      } catch (const Error& error) {
        trouble_ = fmt::format("cannot stop {}: {}", container_text(overrun.holder), error.what());
      }
    }
    return stopped;
  }

  const HostPaths paths_;
  GpuProcesses processes_;
  std::shared_ptr<const node::NodeSnapshot> node_;
  std::vector<Overrun> overruns_;
  std::string trouble_;
};

OverrunGuard::OverrunGuard(const HostPaths& paths, Tasks& tasks)
    : tasks_(tasks), sampler_(std::make_shared<Sampler>(paths)) {}

std::vector<Notice> OverrunGuard::look(Round round) {
  const bool wanted = round.node->settings && wants_stops(*round.node->settings);
  // One more sample forgets the graces.
  if (!std::exchange(was_wanted_, wanted) && !wanted && !errand_.is_outstanding()) return {};
  // As root it could end root's processes without, but would then stop some containers and not others.
  if (!node::may_kill()) {
    tasks_.report("overrun", wanted ? kUnprivileged : "");
    return {};
  }
  Outcome outcome;
  try {
    const auto take = [sampler = sampler_, round = std::move(round)] { return sampler->take(round); };
    if (auto taken = errand_.run(take, kSamplePatience)) {
      outcome = std::move(*taken);
      tasks_.report("overrun", outcome.trouble);
    }
  } catch (const std::exception& error) {
    tasks_.report("overrun", wanted ? error.what() : "");
  }
  tasks_.note_stall("overrun", errand_.has_stalled());

  std::vector<Notice> warnings;
  for (const Overrun& overrun : outcome.stopped) {
    ++stops_[overrun.gpu];
    warnings.push_back(
        {overrun.holder, "rocport-stopped-", "GpuMemoryOverrunStopped",
         fmt::format("stopped {}: it used {:.2f} GiB of {}, and had been above its share of {} GiB for "
                     "{} s; raise the share, or make the program keep to it",
                     container_text(overrun.holder), static_cast<double>(overrun.used_bytes) / (1U << kGibShift),
                     overrun.gpu, overrun.share_gib, overrun.grace.count())});
  }
  return warnings;
}

}  // namespace rocport::agent
