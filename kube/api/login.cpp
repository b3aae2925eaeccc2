#include "kube/api/login.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

constexpr std::chrono::seconds kPluginPatience{30};
// However many requests fail, the plugin rests this long between runs.
constexpr std::chrono::seconds kPluginRest{1};

// A question is the server's address. An answer is one of these marks, and then the plugin's output or the trouble.
constexpr char kOutputMark = '+';
constexpr char kTroubleMark = '-';

// Empty once the other side has gone; nothing if no message is there yet.
std::optional<std::string> receive_message(const Fd& socket, int flags) {
  std::string message(kLargestPluginOutput + 1, '\0');
  const ssize_t size = recv(socket.get(), message.data(), message.size(), flags);
  if (size < 0 && (errno == EAGAIN || errno == EINTR)) return std::nullopt;
  return message.substr(0, std::max<ssize_t>(size, 0));
}

std::string helper_answer(const std::string& kubeconfig, const std::string& server, const Fd& daemon) try {
  const ApiAccess access = read_kubeconfig(kubeconfig);
  // One cluster must not get the credentials for another.
  if (!access.plugin || access.server != server) fail("{} has changed since it was read", printable(kubeconfig));
  return kOutputMark + run_credential_plugin(*access.plugin, kPluginPatience, daemon.get());
} catch (const std::exception& error) {
  return kTroubleMark + std::string(error.what()).substr(0, kLargestPluginOutput);
}

// So that ps and pidof tell it from the daemon.
void take_helper_name() {
  const char* name = "rocport-login";
  prctl(PR_SET_NAME, name);
  std::strncpy(program_invocation_name, name, std::strlen(program_invocation_name));
}

// It ends with the daemon, whose stop signals it has inherited as blocked.
[[noreturn]] void be_helper(const std::string& kubeconfig, const Fd& daemon) {
  take_helper_name();
  // Or the daemon could write to its memory through /proc.
  prctl(PR_SET_DUMPABLE, 0);
  for (const std::string& name : list_directory("/proc/self/fd")) {
    const int descriptor = parse_number<int>(name).value_or(0);
    if (descriptor > STDERR_FILENO && descriptor != daemon.get()) close(descriptor);
  }
  for (;;) {
    const std::optional<std::string> server = receive_message(daemon, 0);
    if (!server) continue;
    if (server->empty()) _exit(0);
    const std::string answer = helper_answer(kubeconfig, *server, daemon);
    if (send(daemon.get(), answer.data(), answer.size(), MSG_NOSIGNAL) < 0) _exit(0);
  }
}

bool is_current(const Identity& identity) {
  return !identity.expiry ||
         std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now()) < identity.expiry;
}

}  // namespace

Login::Login(const std::string& kubeconfig, const std::function<void()>& confine) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket pair");
  helper_ = Fd(ends[0]);
  const Fd daemon(ends[1]);
  helper_pid_ = fork();
  if (helper_pid_ < 0) fail_errno("cannot start the helper for credential plugins");
  if (helper_pid_ != 0) return;
  try {
    helper_ = {};
    confine();
    be_helper(kubeconfig, daemon);
  } catch (const std::exception& error) {
    log_line(error.what());
    _exit(1);
  }
}

Login::~Login() {
  helper_ = {};
  waitpid(helper_pid_, nullptr, 0);
}

Identity Login::identity(const ApiAccess& access, const std::function<bool(std::chrono::milliseconds)>& pause) {
  for (const Clock::time_point since = Clock::now();;) {
    if (auto found = advance(access, since)) return std::move(*found);
    if (!pause(std::chrono::milliseconds(20))) fail("stopped while waiting for the credential plugin");
  }
}

void Login::forget(const Identity& refused) {
  const std::scoped_lock lock(mutex_);
  if (run_.identity == refused) run_.identity.reset();
}

std::optional<Identity> Login::advance(const ApiAccess& access, Clock::time_point wanted_since) {
  const std::scoped_lock lock(mutex_);
  if (!run_.ended) take_answer();
  if (!run_.ended) return std::nullopt;
  const Clock::time_point ended = *run_.ended;
  if (run_.server == access.server && run_.plugin == access.plugin) {
    // One that comes expired is tried all the same, as our clock may be the wrong one.
    const bool is_news = ended >= wanted_since;
    if (run_.identity && (is_news || is_current(*run_.identity))) return run_.identity;
    if (is_news && !run_.trouble.empty()) fail("{}", run_.trouble);
  }
  if (Clock::now() < ended + kPluginRest) return std::nullopt;
  // If this fails, so does take_answer().
  send(helper_.get(), access.server.data(), access.server.size(), MSG_NOSIGNAL);
  run_ = {access.server, access.plugin.value_or(CredentialPlugin())};
  return std::nullopt;
}

void Login::take_answer() {
  const std::optional<std::string> answer = receive_message(helper_, MSG_DONTWAIT);
  if (!answer) return;
  run_.ended = Clock::now();
  try {
    if (answer->empty()) fail("the helper that runs credential plugins has ended; restart this service");
    if (answer->front() == kTroubleMark) fail("{}", answer->substr(1));
    run_.identity = read_plugin_output(run_.plugin, answer->substr(1));
  } catch (const Error& error) {
    run_.trouble = error.what();
  }
}

}  // namespace rocport::kube
