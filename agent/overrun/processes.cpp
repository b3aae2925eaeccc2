#include "agent/overrun/processes.hpp"

#include <linux/magic.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <tuple>
#include <utility>

#include "core/host/kfd_properties.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/output.hpp"
#include "core/sys/root.hpp"
#include "node/daemon/service.hpp"

namespace rocport::agent {
namespace {

// The kernel's fixed number.
constexpr std::string_view kFirstPidNamespace = "pid:[4026531836]";
// What forks faster than we look is left to the runtime, which ends the rest of a container with its first process.
constexpr std::size_t kMostSweeps = 8;

void require_the_kernels_pids(const HostPaths& paths) {
  const Fd folder = try_open(paths.kfd() + "/proc", O_PATH | O_DIRECTORY);
  if (folder && is_on_file_system(folder, SYSFS_MAGIC) && read_pid_namespace(paths) != kFirstPidNamespace) {
    fail(
        "no container is stopped, since KFD's pids mean other processes here; run the agent in the host's pid "
        "namespace");
  }
}

double seconds_of(const timespec& time) {
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

// For an entry whose first process we never saw. Its time is at the earliest that of its making.
bool is_older_than(const struct stat& entry, const ProcessIdentity& process) {
  constexpr double coarseness = 0.1;
  timespec wall{};
  timespec since_boot{};
  clock_gettime(CLOCK_REALTIME, &wall);
  clock_gettime(CLOCK_BOOTTIME, &since_boot);
  const double started = static_cast<double>(process.start_ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
  return seconds_of(wall) - seconds_of(entry.st_ctim) > seconds_of(since_boot) - started + coarseness;
}

bool lives(const HostPaths& paths, const ProcessIdentity& process) {
  return is_running(paths, process, process.boot_id);
}

bool is_in_cgroup(const HostPaths& paths, pid_t pid, const std::string& cgroup) {
  return container_cgroup_of(read_attribute(fmt::format("{}/{}/cgroup", paths.proc, pid)).value_or("")) == cgroup;
}

// The oldest comes first: that is the one whose end the runtime reports as the container's.
std::vector<ProcessIdentity> processes_in(const HostPaths& paths, const std::string& cgroup) {
  std::vector<ProcessIdentity> processes;
  for (const unsigned number : numbered_entries(paths.proc)) {
    const auto pid = static_cast<pid_t>(number);
    if (!is_in_cgroup(paths, pid, cgroup)) continue;
    try {
      if (ProcessIdentity process = identify_process(paths, pid); lives(paths, process)) processes.push_back(process);
    } catch (const Error&) {
      continue;  // it has ended
    }
  }
  std::ranges::sort(processes, {}, [](const ProcessIdentity& each) { return std::tie(each.start_ticks, each.pid); });
  return processes;
}

// The pidfd is opened before the checks, which then show that it is the right process's.
bool kill_if_same(const HostPaths& paths, const ProcessIdentity& process, const std::string& cgroup) {
  const Fd handle(syscall(new_call::kPidfdOpen, process.pid, 0));
  if (!handle && errno != ESRCH && errno != EINVAL) fail_errno("cannot open process {}", process.pid);
  return handle && lives(paths, process) && is_in_cgroup(paths, process.pid, cgroup) && node::kill_process(handle);
}

}  // namespace

GpuProcesses::Owner GpuProcesses::find_owner(pid_t pid) const {
  try {
    const ProcessIdentity process = identify_process(paths_, pid);
    const auto entry = status_of(fmt::format("{}/proc/{}", paths_.kfd(), pid));
    if (entry && !is_older_than(*entry, process)) return {process, pod_container_of(node::read_place(paths_, pid))};
  } catch (const Error&) {
    // It has ended.
  }
  return {};
}

std::vector<ProcessUse> GpuProcesses::read() {
  require_the_kernels_pids(paths_);
  std::map<pid_t, Owner> owners;
  std::vector<ProcessUse> uses;
  for (const VramUse& use : read_vram_use(paths_)) {
    const auto [owner, is_first] = owners.try_emplace(use.pid);
    auto& [process, container] = owner->second;
    if (is_first) {
      owner->second = owners_.contains(use.pid) ? owners_.at(use.pid) : find_owner(use.pid);
      if (container && !lives(paths_, process)) container.reset();
    }
    uses.push_back({use, process, container});
  }
  owners_ = std::move(owners);
  return uses;
}

bool GpuProcesses::end_container(const Overrun& overrun) {
  const std::string& cgroup = overrun.container.cgroup;
  const std::vector<ProcessIdentity> found = processes_in(paths_, cgroup);
  const auto is_as_sampled = [&](const ProcessIdentity& each) {
    return std::ranges::count(found, each) != 0 && owners_.at(each.pid).container;
  };
  if (found.empty() || !std::ranges::all_of(overrun.processes, is_as_sampled)) return false;
  // A worker may have entered a neighbour's mounts, and would then be held to the neighbour's share.
  if (pod_container_of(node::read_place(paths_, found.front().pid)) != overrun.container) {
    fail("its first process, {}, lacks the mounts of that container", found.front().pid);
  }
  if (std::chrono::steady_clock::now() - overrun.seen > kLongestSampleGap) return false;
  // Before its workers, or it might see them end and exit as if all were well.
  if (!kill_if_same(paths_, found.front(), cgroup)) return false;
  for (auto& [pid, owner] : owners_) {
    if (owner.container == overrun.container) owner.container.reset();
  }

  std::vector<ProcessIdentity> killed = {found.front()};
  for (std::size_t sweep = 0, before = 0; sweep < kMostSweeps && std::exchange(before, killed.size()) < killed.size();
       ++sweep) {
    for (const ProcessIdentity& process : processes_in(paths_, cgroup)) {
      if (std::ranges::count(killed, process) != 0) continue;
      killed.push_back(process);
      try {
        kill_if_same(paths_, process, cgroup);
      } catch (const Error& error) {
        log_event("process {} is left to the runtime: {}", process.pid, error.what());
      }
    }
  }
  return true;
}

}  // namespace rocport::agent
