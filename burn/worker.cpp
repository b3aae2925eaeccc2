#include "burn/worker.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "core/sys/error.hpp"

namespace rocport::burn {
namespace {

constexpr std::size_t kLongestLine = 65536;

[[noreturn]] void be_worker(const Supervisor& supervisor, const std::function<void(const Supervisor&)>& work) {
  try {
    try {
      work(supervisor);
      supervisor.step("shutting OpenCL down");
      supervisor.send("done", nullptr);
    } catch (const std::exception& error) {
      supervisor.send("failure", error.what());
    }
  } catch (...) {
    _exit(1);
  }
  // Not _exit(): a runtime that cannot shut down would hang real programs too.
  std::exit(0);
}

// The whole lines that have come, without waiting. At its end, `from` is closed and the rest is a line too.
std::vector<std::string> take_lines(Fd& from, std::string& unread) {
  std::array<char, kLongestLine> bytes;
  // A child that never stops printing must not keep us here.
  for (int reads = 0; from && reads < 16; ++reads) {
    const ssize_t count = read(from.get(), bytes.data(), bytes.size());
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) break;
    if (count <= 0) from = Fd();
    if (count > 0) unread.append(bytes.data(), count);
  }
  std::vector<std::string> lines;
  std::size_t begin = 0;
  for (std::size_t end = 0; (end = unread.find('\n', begin)) != std::string::npos; begin = end + 1) {
    lines.push_back(unread.substr(begin, end - begin));
  }
  unread.erase(0, begin);
  if (!unread.empty() && (!from || unread.size() > kLongestLine)) lines.push_back(std::exchange(unread, {}));
  return lines;
}

}  // namespace

void Supervisor::send(const char* kind, const Json& content) const {
  write_all(socket_.get(), dump_json(Json::array({kind, content})) + '\n', "the socket to the parent");
}

void Supervisor::wait_for_release() const {
  send("waiting", nullptr);
  char byte = 0;
  if (TEMP_FAILURE_RETRY(read(socket_.get(), &byte, 1)) != 1) fail("the parent has gone");
}

Worker::Worker(std::string label, const std::function<void(const Supervisor&)>& work) : label_(std::move(label)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) fail_errno("cannot make a socket");
  socket_ = Fd(ends[0]);
  Fd their_socket(ends[1]);
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  output_ = Fd(ends[0]);
  const Fd their_output(ends[1]);
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    socket_ = Fd();
    output_ = Fd();
    // The runtime's words stay out of the JSON, and a child that is stuck in the driver keeps nobody waiting for the
    // end of our output.
    dup2(their_output.get(), STDOUT_FILENO);
    dup2(their_output.get(), STDERR_FILENO);
    be_worker(Supervisor(std::move(their_socket)), work);
  }
  pid_ = child;
  for (const int each : descriptors()) fcntl(each, F_SETFL, O_NONBLOCK);
}

std::vector<int> Worker::descriptors() const {
  return ending_ ? std::vector<int>() : std::vector{socket_.get(), output_.get()};
}

void Worker::attend(double passed, double patience, const Receiver& receive,
                    const std::function<void(const std::string&)>& log) {
  if (ending_) return;
  // First, so that all that it said before its end is read below.
  int status = 0;
  if (waitpid(pid_, &status, WNOHANG) == pid_) pid_ = 0;
  if (!waiting_) silence_ += passed;
  for (const std::string& line : take_lines(output_, unread_output_)) {
    if (!line.empty()) log(fmt::format("{}: the runtime says: {}", label_, line));
  }
  for (const std::string& line : take_lines(socket_, unread_messages_)) {
    // A crash can cut the last one short.
    if (const auto message = parse_json_loosely(line)) take_message(*message, receive);
  }
  if (pid_ == 0) {
    ending_ = ending_of(status);
  } else if (silence_ >= patience) {
    kill_child();
    const std::string hang = fmt::format("hung while {}: nothing came of it for {} s", doing_, patience);
    ending_ = {Outcome::hung, failure_.empty() ? hang : fmt::format("{}; then it hung", failure_)};
  }
}

void Worker::take_message(const Json& message, const Receiver& receive) {
  silence_ = 0;
  const std::string kind = message.at(0);
  if (kind == "step") {
    doing_ = message.at(1);
  } else if (kind == "failure") {
    failure_ = fmt::format("while {}: {}", doing_, message.at(1).get<std::string>());
  } else if (kind == "waiting") {
    waiting_ = true;
  } else if (kind == "done") {
    done_ = true;
  } else {
    receive(kind, message.at(1));
  }
}

Ending Worker::ending_of(int status) const {
  if (!failure_.empty()) return {Outcome::failed, failure_};
  if (WIFSIGNALED(status)) {
    return {Outcome::crashed, fmt::format("crashed while {}: {}{}", doing_, strsignal(WTERMSIG(status)),
                                          WTERMSIG(status) == SIGKILL ? ", perhaps for lack of memory" : "")};
  }
  if (done_ && WEXITSTATUS(status) == 0) return {Outcome::passed};
  return {Outcome::crashed, fmt::format("the runtime exited with status {} while {}", WEXITSTATUS(status), doing_)};
}

void Worker::release() {
  // If the child has died, attend() finds that out.
  if (std::exchange(waiting_, false)) ::send(socket_.get(), "", 1, MSG_NOSIGNAL);
}

void Worker::interrupt() {
  kill_child();
  if (!ending_) ending_ = {Outcome::interrupted, "interrupted while " + doing_};
}

// It is not waited for: a process that is stuck in the driver does not die.
void Worker::kill_child() {
  if (pid_ > 0) kill(std::exchange(pid_, 0), SIGKILL);
}

}  // namespace rocport::burn
