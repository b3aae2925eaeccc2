#include "kube/api/credential_plugin.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <ctime>
#include <map>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

std::string title_of(const CredentialPlugin& plugin) {
  return "the credential plugin " + quote(plugin.command.at(0));
}

// One of the program's outputs.
struct Capture {
  Fd reading;
  Fd writing;
  std::string text;

  Capture() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
    reading = Fd(ends[0]);
    writing = Fd(ends[1]);
    fcntl(reading.get(), F_SETFL, O_NONBLOCK);
  }

  // A pipe holds no more than one call takes. What comes after the limit is dropped.
  void take() {
    std::string piece(kLargestPluginOutput, '\0');
    const ssize_t size = read(reading.get(), piece.data(), piece.size());
    if (size > 0 && text.size() <= kLargestPluginOutput) text.append(piece, 0, size);
  }
};

std::vector<std::string> environment_of(const CredentialPlugin& plugin) {
  std::map<std::string_view, std::string_view> by_name;
  const auto set = [&](std::string_view variable) { by_name[variable.substr(0, variable.find('='))] = variable; };
  for (char** variable = environ; *variable != nullptr; ++variable) set(*variable);
  for (const std::string& variable : plugin.variables) set(variable);
  std::vector<std::string> variables;
  variables.reserve(by_name.size());
  for (const auto& [name, variable] : by_name) variables.emplace_back(variable);
  return variables;
}

// In a session of its own, with no terminal to ask at, and without the signals that a daemon blocks or ignores.
pid_t start_plugin(const CredentialPlugin& plugin, const Fd& output, const Fd& errors) {
  std::vector<std::string> command = plugin.command;
  std::vector<std::string> environment = environment_of(plugin);
  // A pipe that has ended, since a sandbox may hide /dev/null.
  const Fd input = Capture().reading;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.get(), STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, input.get(), STDIN_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigaddset(&signals, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int code = posix_spawnp(&pid, command.at(0).c_str(), &actions, &attributes, null_terminated(command).data(),
                                null_terminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (code == ENOENT && !plugin.install_hint.empty()) {
    fail("{} is not installed: {}", title_of(plugin), printable(trim(plugin.install_hint)));
  }
  errno = code;
  if (code != 0) fail_errno("cannot start {}", title_of(plugin));
  return pid;
}

// The end of what it said, which is where programs put their verdict.
std::string last_words(std::string_view errors) {
  constexpr std::size_t longest = 500;
  errors = trim(errors);
  return errors.empty() ? "" : ": " + printable(errors.substr(std::max(errors.size(), longest) - longest));
}

// RFC 3339, to the second.
std::optional<std::chrono::sys_seconds> parse_timestamp(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (rest == nullptr) return std::nullopt;
  if (*rest == '.') rest += std::strspn(rest, ".0123456789");
  rest = strptime(rest, "%z", &parts);
  if (rest == nullptr || *rest != '\0') return std::nullopt;
  const std::chrono::seconds offset(parts.tm_gmtoff);
  return std::chrono::sys_seconds(std::chrono::seconds(timegm(&parts))) - offset;
}

}  // namespace

std::string run_credential_plugin(const CredentialPlugin& plugin, std::chrono::milliseconds patience, int caller) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  Capture output;
  Capture errors;
  const pid_t pid = start_plugin(plugin, output.writing, errors.writing);
  int status = 0;
  // Its end is asked for, since its own children may keep the pipes open.
  for (bool running = true; running;) {
    std::array<pollfd, 3> watched = {
        {{output.reading.get(), POLLIN, 0}, {errors.reading.get(), POLLIN, 0}, {caller, 0, 0}}};
    poll(watched.data(), watched.size(), 10);
    running = waitpid(pid, &status, WNOHANG) == 0;
    output.take();
    errors.take();
    const bool too_long = output.text.size() > kLargestPluginOutput;
    const bool too_late = running && (watched[2].revents != 0 || std::chrono::steady_clock::now() >= deadline);
    if (running && (too_long || too_late)) {
      kill(-pid, SIGKILL);
      waitpid(pid, nullptr, 0);
    }
    if (too_long) fail("{} printed more than {} KiB", title_of(plugin), kLargestPluginOutput / 1024);
    if (too_late) {
      fail("{} did not finish within {} s{}", title_of(plugin), std::chrono::duration<double>(patience).count(),
           last_words(errors.text));
    }
  }
  if (status == 0) return std::move(output.text);
  fail("{} ended with {} {}{}", title_of(plugin), WIFEXITED(status) ? "status" : "signal",
       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status), last_words(errors.text));
}

Identity read_plugin_output(const CredentialPlugin& plugin, std::string_view output) {
  const Json answer = Json::parse(output, nullptr, false);
  if (text_member(answer, "kind") != "ExecCredential" || text_member(answer, "apiVersion") != plugin.api_version) {
    fail("{} printed no ExecCredential of {} as JSON", title_of(plugin), plugin.api_version);
  }
  const Json& status = member(answer, "status");
  Identity identity{.token = std::string(text_member(status, "token")),
                    .certificate = std::string(text_member(status, "clientCertificateData")),
                    .key = std::string(text_member(status, "clientKeyData"))};
  if (identity.certificate.empty() != identity.key.empty() || (identity.token.empty() && identity.key.empty())) {
    fail("{} must give a token, or a certificate with its key", title_of(plugin));
  }
  if (member(status, "expirationTimestamp").is_null()) return identity;
  identity.expiry = parse_timestamp(std::string(text_member(status, "expirationTimestamp")));
  if (!identity.expiry) fail("{} gave an expirationTimestamp that is no time", title_of(plugin));
  return identity;
}

}  // namespace rocport::kube
