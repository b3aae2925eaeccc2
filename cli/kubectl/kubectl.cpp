#include "cli/kubectl/kubectl.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"

namespace rocport::cli {
namespace {

pid_t start_with_output(std::vector<std::string> words, const Fd& output) {
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments.front(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error != 0) fail_errno("cannot run {} from PATH", words.front());
  return child;
}

}  // namespace

Json kubectl_get(const std::vector<std::string>& flags, const std::string& path) {
  std::vector<std::string> words = {"kubectl", "get", "--raw=" + path};
  words.insert(words.end(), flags.begin(), flags.end());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const Fd reading(ends[0]);
  const pid_t child = start_with_output(std::move(words), Fd(ends[1]));
  const std::string output = read_all(reading.get(), 64 * kMiB, "kubectl's output");
  int status = 0;
  if (waitpid(child, &status, 0) < 0) fail_errno("cannot wait for kubectl");
  if (status != 0) fail("kubectl could not get {}", path.substr(0, path.find('?')));
  return parse_json(output, "kubectl's output");
}

}  // namespace rocport::cli
