#include "agent/recorder/run_watch.hpp"

#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// A long backlog of ended runs is read a part at a time, to bound the agent's memory.
constexpr std::size_t kMostUnwrittenRuns = 1000;
// Leaves descriptors for the rest of the agent under the usual limit of 1024.
constexpr std::size_t kMostPidfds = 512;

}  // namespace

RunWatch::RunWatch(HostPaths paths)
    : paths_(std::move(paths)),
      pid_namespace_(read_pid_namespace(paths_)),
      inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

void RunWatch::wait(const Fd& wake, int milliseconds) {
  std::vector<pollfd> sources;
  for (const auto& [run, pidfd] : pidfds_) {
    if (pidfd) sources.push_back({pidfd.get(), POLLIN});
  }
  sources.push_back({wake.get(), POLLIN});
  sources.push_back({inotify_.get(), POLLIN});
  poll(sources.data(), sources.size(), milliseconds);
  auto source = sources.begin();
  for (auto& [run, pidfd] : pidfds_) {
    if (pidfd && (source++)->revents != 0) pidfd = {};
  }
  std::array<char, 4096> events;
  while (read(inotify_.get(), events.data(), events.size()) > 0) continue;
}

void RunWatch::look(Tracker& tracker, Instant now) {
  const std::string& boot_id = tracker.state().boot_id;
  std::set<std::string> ended;
  for (const std::string& run : tracker.state().running) {
    const std::optional<HoldingKey> key = parse_holding_name(run);
    if (!key || !follow(run, *key, boot_id)) ended.insert(run);
  }
  tracker.begin_look(now, ended);

  // Each time, since the folder may have been removed.
  make_directories(holdings_folder(paths_));
  inotify_add_watch(inotify_.get(), holdings_folder(paths_).c_str(), IN_MOVED_TO);
  // In the order in which a file passes through them, so that one that is being moved is not missed.
  for (const std::string& folder : {holdings_folder(paths_), ended_holdings_folder(paths_)}) {
    for (const std::string& name : list_directory(folder)) {
      if (tracker.knows_run(name)) continue;
      if (const std::optional<HoldingKey> key = parse_holding_name(name)) take_file(tracker, folder, name, *key);
    }
  }
}

void RunWatch::remove_files(const std::set<std::string>& runs) const {
  for (const std::string& run : runs) {
    for (const std::string& folder : {holdings_folder(paths_), ended_holdings_folder(paths_)}) {
      const std::string path = fmt::format("{}/{}", folder, run);
      remove_file(path);
    }
  }
}

// Whether the run goes on. The pidfd is opened before the check, which then shows that it is the right process's.
bool RunWatch::follow(const std::string& name, const HoldingKey& key, const std::string& boot_id) {
  if (!pidfds_.contains(name) && pidfds_.size() < kMostPidfds) {
    pidfds_[name] = Fd(syscall(new_call::kPidfdOpen, key.process.pid, 0));
  }
  if (is_running(paths_, key.process, boot_id)) return true;
  pidfds_.erase(name);
  return false;
}

void RunWatch::take_file(Tracker& tracker, const std::string& folder, const std::string& name, const HoldingKey& key) {
  // Reservations are the shim's own business: container starts clear them away.
  if (key.reserved) return;
  const std::string& boot_id = tracker.state().boot_id;
  const bool running = folder == holdings_folder(paths_) && follow(name, key, boot_id);
  if (!running && tracker.state().finished.size() >= kMostUnwrittenRuns) return;
  try {
    const std::optional<Holding> holding = read_holding(folder, key);
    if (!holding) {
      pidfds_.erase(name);
      return;
    }
    if (key.process.boot_id == boot_id && holding->pid_namespace != pid_namespace_) {
      fail("its process cannot be seen from here; run the agent in the host's pid namespace");
    }
    tracker.add_run(*holding, running);
  } catch (const Error& error) {
    pidfds_.erase(name);
    if (refused_.insert(name).second) log_event("{}/{} is not booked: {}", folder, name, error.what());
  }
}

}  // namespace rocport::agent
