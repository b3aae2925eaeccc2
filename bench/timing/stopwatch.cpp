// Runs commands in turn, so that a drifting machine slows them alike, and prints each one's median time in
// milliseconds and peak memory in KiB. The order changes each round, so that none always follows the same one.
//   stopwatch RUNS [:: FRESH_FILE TARGET_FILE COMMAND... [; COMMAND...]...]...
// Before each run, and off the clock, FRESH_FILE is copied over TARGET_FILE; "-" for none. The command `wait` waits
// for the processes that earlier ones left behind, as an engine waits for a container. `clock` starts the clock anew.
#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <random>
#include <string>
#include <vector>

namespace {

using Command = std::vector<char*>;

struct Case {
  std::string fresh;
  std::string target;
  std::vector<Command> commands{1};
  std::vector<double> milliseconds;
  long peak_kib = 0;
};

bool run(const Command& command, long& peak_kib) {
  int status = -1;
  if (std::string(command[0]) == "wait") {
    while (wait(&status) > 0 && status == 0) continue;
    return status == 0;
  }
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  rusage used{};
  if (posix_spawn(&child, command[0], &quiet, nullptr, command.data(), environ) == 0) wait4(child, &status, 0, &used);
  posix_spawn_file_actions_destroy(&quiet);
  peak_kib = std::max(peak_kib, used.ru_maxrss);
  return status == 0;
}

bool time_once(Case& timed) {
  if (timed.fresh != "-") {
    std::filesystem::copy_file(timed.fresh, timed.target, std::filesystem::copy_options::overwrite_existing);
  }
  auto start = std::chrono::steady_clock::now();
  for (const Command& command : timed.commands) {
    if (std::string(command[0]) == "clock") {
      start = std::chrono::steady_clock::now();
    } else if (!run(command, timed.peak_kib)) {
      std::fprintf(stderr, "stopwatch: %s failed\n", command[0]);
      return false;
    }
  }
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  timed.milliseconds.push_back(taken.count());
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  std::vector<Case> cases;
  for (int at = 2; at < argc; ++at) {
    if (std::string(argv[at]) == "::" && at + 3 < argc) {
      cases.push_back({.fresh = argv[at + 1], .target = argv[at + 2], .milliseconds = {}});
      at += 2;
    } else if (cases.empty()) {
      return 2;
    } else if (std::string(argv[at]) == ";") {
      cases.back().commands.emplace_back();
    } else {
      cases.back().commands.back().push_back(argv[at]);
    }
  }
  if (cases.empty()) return 2;
  for (Case& timed : cases) {
    for (Command& command : timed.commands) command.push_back(nullptr);
  }
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<std::reference_wrapper<Case>> order(cases.begin(), cases.end());
  std::minstd_rand random(getpid());
  for (long runs = std::strtol(argv[1], nullptr, 10); runs > 0; --runs) {
    if (!std::ranges::all_of(order, time_once)) return 1;
    std::ranges::shuffle(order, random);
  }
  for (Case& timed : cases) {
    std::ranges::sort(timed.milliseconds);
    std::printf("%.4f %ld\n", timed.milliseconds[timed.milliseconds.size() / 2], timed.peak_kib);
  }
}
