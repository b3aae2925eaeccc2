#include "core/sys/subprocess.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <system_error>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

std::vector<std::string> plain_environment() {
  std::vector<std::string> variables = {fmt::format("PATH={}", kSystemPath)};
  for (const char* name : {"HOME", "XDG_RUNTIME_DIR"}) {
    if (const char* value = secure_getenv(name)) variables.push_back(fmt::format("{}={}", name, value));
  }
  return variables;
}

// A file rather than a pipe, which the program's own children could hold open.
Fd capture_file() {
  Fd file(memfd_create("output", MFD_CLOEXEC));
  if (!file) fail_errno("cannot make a file for a program's output");
  return file;
}

std::string captured_text(const Fd& file) {
  lseek(file.get(), 0, SEEK_SET);
  return std::string(trim(read_all(file.get(), 16 * kMiB, "a program's output")));
}

bool ends_within(pid_t pid, std::chrono::milliseconds timeout) {
  const Fd process(syscall(new_call::kPidfdOpen, pid, 0));
  pollfd ended{.fd = process.get(), .events = POLLIN};
  return !process || poll(&ended, 1, static_cast<int>(timeout.count())) != 0;
}

}  // namespace

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::optional<std::string> find_system_program(std::string_view name) {
  for (const std::string_view folder : split(kSystemPath, ':')) {
    std::string path = name.starts_with('/') ? std::string(name) : fmt::format("{}/{}", folder, name);
    const auto status = status_of(path);
    if (status && S_ISREG(status->st_mode) && access(path.c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

Finished run_subprocess(std::vector<std::string> arguments, std::chrono::seconds timeout) {
  const std::string name = printable(arguments.at(0));
  const auto program = find_system_program(arguments[0]);
  if (!program) return {.errors = name + " is not installed"};
  const Fd output = capture_file();
  const Fd errors = capture_file();
  std::vector<std::string> environment = plain_environment();

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  // Signals that we defer must still reach the program.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  const sigset_t none{};
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  pid_t pid = 0;
  const int code = posix_spawn(&pid, program->c_str(), &actions, &attributes, null_terminated(arguments).data(),
                               null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code != 0) return {.errors = fmt::format("cannot start {}: {}", name, std::generic_category().message(code))};

  const bool in_time = ends_within(pid, timeout);
  if (!in_time) kill(pid, SIGKILL);
  int status = 0;
  if (waitpid(pid, &status, 0) < 0) fail_errno("cannot wait for {}", name);
  Finished finished{status == 0, captured_text(output), captured_text(errors)};
  if (!in_time) finished.errors = fmt::format("{} did not finish within {} s", name, timeout.count());
  if (!finished.succeeded && finished.errors.empty()) {
    finished.errors = WIFEXITED(status) ? fmt::format("{} ended with status {}", name, WEXITSTATUS(status))
                                        : fmt::format("{} was ended by signal {}", name, WTERMSIG(status));
  }
  return finished;
}

}  // namespace rocport::core
