#include "burn/run.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstring>
#include <map>

#include "burn/load.hpp"
#include "burn/opencl.hpp"
#include "burn/progress.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::burn {
namespace {

// Workers inherit the mask, so Ctrl-C is not taken for their crash.
sigset_t block_stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Under nohup it stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // If it were ignored, the workers' exit statuses would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  return signals;
}

// Or a worker's socket could get the number of a standard stream. Writes to such a stream still fail.
void occupy_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

void send_listing(const Supervisor& supervisor) {
  supervisor.step("looking for devices");
  const Listing listing = list_devices();
  for (const Device& device : listing.devices) supervisor.send("device", as_message(device));
  supervisor.send("why_no_rocm", listing.why_no_rocm);
}

class Run {
 public:
  explicit Run(const Options& options) : options_(options), display_(options.seconds) {}

  Report run() {
    report_.seconds = options_.seconds;
    try {
      const Surroundings surroundings = read_surroundings();
      const Targets targets = find_targets(surroundings);
      if (!targets.shortfall.empty()) report_shortfall(targets.shortfall, surroundings.report);
      start_workers(targets.chosen, surroundings);
      watch_workers();
    } catch (const std::exception& error) {
      display_.say(report_.problems.emplace_back(error.what()));
      for (auto& [at, worker] : workers_) {
        worker.interrupt();
        report_.devices[at].ending = *worker.ending();
      }
    }
    return report_;
  }

 private:
  // Returns the seconds that have passed. Time that we spent stopped, or blocked on the log, is nobody's silence.
  double wait_for_news(const std::vector<int>& descriptors) {
    std::vector<pollfd> watched;
    watched.reserve(descriptors.size());
    for (const int each : descriptors) watched.push_back({.fd = each, .events = POLLIN});
    poll(watched.data(), watched.size(), 50);
    const timespec at_once{};
    if (const int number = sigtimedwait(&stop_signals_, nullptr, &at_once); number > 0) {
      fail("stopped by a signal ({}) before the test was complete", strsignal(number));
    }
    const auto now = std::chrono::steady_clock::now();
    return std::min(0.5, std::chrono::duration<double>(now - std::exchange(last_look_, now)).count());
  }

  void attend(Worker& worker, double passed, const Worker::Receiver& receive) {
    worker.attend(passed, options_.timeout, receive, [&](const std::string& line) { display_.say(line); });
  }

  Targets find_targets(const Surroundings& surroundings) {
    Listing listing;
    Worker lister("OpenCL", send_listing);
    while (!lister.ending()) {
      attend(lister, wait_for_news(lister.descriptors()), [&](std::string_view kind, const Json& content) {
        if (kind == "device") listing.devices.push_back(from_message<Device>(content));
        if (kind == "why_no_rocm") listing.why_no_rocm = content;
      });
    }
    if (lister.ending()->outcome != Outcome::passed) return {{}, "OpenCL: " + lister.ending()->problem};
    return choose_targets(listing, surroundings, options_.with_processors);
  }

  void report_shortfall(const std::string& shortfall, const std::string& container_report) {
    display_.say(report_.problems.emplace_back(shortfall));
    report_.container_report = container_report;
    if (container_report.empty()) return;
    display_.say(fmt::format("{} says:", kReportFile));
    for (const std::string_view line : split(trim(container_report), '\n')) display_.say(fmt::format("  {}", line));
  }

  void start_workers(const std::vector<Target>& targets, const Surroundings& surroundings) {
    const auto sharers = std::ranges::count(targets, true, [](auto& each) { return each.device.uses_system_memory; });
    for (const Target& target : targets) {
      const std::size_t at = report_.devices.size();
      DeviceResult& result = report_.devices.emplace_back(
          DeviceResult{fmt::format("{} {}", target.device.is_gpu ? "GPU" : "CPU", at), target});
      try {
        const Layout layout = plan_layout(target.device, surroundings, sharers, options_.memory_mib);
        result.tested_bytes = layout.bytes;
        display_.say(fmt::format("{}: {}{}, with {} MiB of {} memory", result.label, model_of(target.device),
                                 target.address.empty() ? "" : " at " + target.address, layout.bytes / kMiB,
                                 target.device.uses_system_memory ? "the system's" : "its"));
        workers_.try_emplace(at, result.label, [&](const Supervisor& supervisor) {
          load_device(supervisor, target.device, layout, options_.seconds);
        });
      } catch (const Error& error) {
        note_ending(result, {Outcome::failed, error.what()});
      }
    }
  }

  void note_ending(DeviceResult& result, const Ending& ending) {
    result.ending = ending;
    if (!ending.problem.empty()) display_.say(fmt::format("{}: {}", result.label, ending.problem));
  }

  void watch_workers() {
    std::optional<double> elapsed;
    while (!workers_.empty()) {
      std::vector<int> descriptors;
      for (const auto& [at, worker] : workers_) {
        std::ranges::copy(worker.descriptors(), std::back_inserter(descriptors));
      }
      const double passed = wait_for_news(descriptors);
      std::vector<const Tally*> running;
      for (auto& [at, worker] : workers_) {
        DeviceResult& result = report_.devices[at];
        attend(worker, passed, [&](std::string_view, const Json& content) { take_tally(result, content); });
        if (worker.ending()) note_ending(result, *worker.ending());
        if (!worker.ending()) running.push_back(&result.tally);
      }
      std::erase_if(workers_, [](const auto& entry) { return entry.second.ending().has_value(); });

      if (elapsed) {
        display_.show(*elapsed += passed, running, report_.devices);
      } else if (std::ranges::all_of(workers_, [](const auto& entry) { return entry.second.is_waiting(); })) {
        // Together, since a weak power supply or fan shows only then.
        for (auto& [at, worker] : workers_) worker.release();
        elapsed = 0;
      }
    }
  }

  void take_tally(DeviceResult& result, const Json& content) {
    const bool was_clean = result.tally.first_error.empty();
    result.tally = from_message<Tally>(content);
    if (was_clean && !result.tally.first_error.empty()) {
      display_.say(fmt::format("{}: {}", result.label, result.tally.first_error));
    }
  }

  const Options& options_;
  const sigset_t stop_signals_ = block_stop_signals();
  std::chrono::steady_clock::time_point last_look_ = std::chrono::steady_clock::now();
  ProgressDisplay display_;
  Report report_;
  // Those that have not ended, by their device's place in the report.
  std::map<std::size_t, Worker> workers_;
};

}  // namespace

Report run_burn(const Options& options) {
  occupy_closed_streams();
  return Run(options).run();
}

}  // namespace rocport::burn
