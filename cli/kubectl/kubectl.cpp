#include "cli/kubectl/kubectl.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// Returns its standard output. It is not spawned, since only a child itself can ask to end with its parent.
Fd start_kubectl(std::vector<std::string> words, const std::vector<std::string>& flags, pid_t& child,
                 bool quiet = false) {
  words.insert(words.begin(), "kubectl");
  words.insert(words.end(), flags.begin(), flags.end());
  const std::vector<char*> arguments = null_terminated(words);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  Fd reading(ends[0]);
  const Fd writing(ends[1]);
  child = fork();
  if (child < 0) fail_errno("cannot run kubectl");
  if (child > 0) return reading;
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(writing.get(), STDOUT_FILENO);
  if (quiet) dup2(try_open("/dev/null", O_WRONLY).get(), STDERR_FILENO);
  execvp(arguments.front(), arguments.data());
  log_event("cannot run kubectl from PATH: {}", std::strerror(errno));
  _exit(1);
}

}  // namespace

Json kubectl_get(const std::vector<std::string>& flags, const std::string& path, bool quiet) {
  pid_t child = 0;
  const Fd reading = start_kubectl({"get", "--raw=" + path}, flags, child, quiet);
  const std::string output = read_all(reading.get(), 64 * kMiB, "kubectl's output");
  int status = 0;
  if (waitpid(child, &status, 0) < 0) fail_errno("cannot wait for kubectl");
  if (status != 0) fail("kubectl could not get {}", path.substr(0, path.find('?')));
  return parse_json(output, "kubectl's output");
}

KubectlProxy::KubectlProxy(const std::vector<std::string>& flags)
    : folder_(std::filesystem::temp_directory_path() / "kubectl-rocport.XXXXXX") {
  if (mkdtemp(folder_.data()) == nullptr) fail_errno("cannot make {}", printable(folder_));
  try {
    output_ = start_kubectl({"proxy", "--unix-socket=" + access().socket}, flags, child_);
    // It prints one line once it listens.
    char first = 0;
    if (read(output_.get(), &first, 1) != 1) fail("kubectl could not reach the cluster");
  } catch (const Error&) {
    stop();
    throw;
  }
}

void KubectlProxy::stop() const {
  if (child_ > 0 && kill(child_, SIGTERM) == 0) waitpid(child_, nullptr, 0);
  unlink(access().socket.c_str());
  rmdir(folder_.c_str());
}

}  // namespace rocport::cli
