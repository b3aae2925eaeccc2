#include "core/sys/child.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>
#include <vector>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"

namespace rocport::inline core {
namespace {

constexpr std::size_t kUsualAnswer = 256 * std::size_t{1024};

// The child writes any number of places, and then its answer or its error. Each is a header and that many bytes.
enum class Kind : std::size_t { place, attachment, answer, error };
struct MessageHeader {
  Kind kind;
  std::size_t size;
};

// Children that have answered. They are waited for at the end, so that their exit costs us no time.
struct Leavers {
  std::vector<pid_t> pids;

  void wait() {
    for (const pid_t pid : std::exchange(pids, {})) waitpid(pid, nullptr, 0);
  }
  ~Leavers() { wait(); }
} leavers;

// In a child, the way to its parent. A child of its own must not hold that open, so it takes its place.
Fd to_parent;

[[noreturn]] void be_child(const std::function<ChildAnswer(const Progress&)>& work) {
  const auto send = [](Kind kind, std::string_view text) {
    const MessageHeader header{kind, text.size()};
    std::string first(reinterpret_cast<const char*>(&header), sizeof header);
    // Each write wakes the parent, so a short message goes in one.
    if (text.size() < PIPE_BUF) first += std::exchange(text, {});
    write_all(to_parent.get(), first, "a pipe");
    write_all(to_parent.get(), text, "a pipe");
  };
  try {
    try {
      const ChildAnswer answer = work([&](std::string_view place) { send(Kind::place, place); });
      if (!answer.attachment.empty()) send(Kind::attachment, answer.attachment);
      send(Kind::answer, answer.text);
    } catch (const std::exception& error) {
      send(Kind::error, error.what());
    }
  } catch (...) {
    _exit(1);
  }
  leavers.wait();
  _exit(0);
}

// False if the child fell silent first.
bool receive(const Fd& child, int patience_ms, char* bytes, std::size_t size) {
  while (size > 0) {
    pollfd readable{.fd = child.get(), .events = POLLIN};
    const int ready = poll(&readable, 1, patience_ms);
    if (ready == 0) return false;
    const ssize_t count = ready < 0 ? -1 : read(child.get(), bytes, size);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("cannot read from a child process");
    if (count == 0) fail("a child process was cut short");
    bytes += count;
    size -= count;
  }
  return true;
}

}  // namespace

ChildResult run_in_child(std::optional<std::chrono::seconds> patience,
                         const std::function<ChildAnswer(const Progress&)>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  Fd reading(ends[0]);
  Fd writing(ends[1]);
  // So that a usual answer is written in one go.
  fcntl(writing.get(), F_SETPIPE_SZ, kUsualAnswer);
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot fork");
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    reading = Fd();
    to_parent = std::move(writing);
    leavers.pids.clear();
    // A runtime waits for the end of a hook's output.
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (patience && stream != to_parent.get()) close(stream);
    }
    be_child(work);
  }
  writing = Fd();

  const int patience_ms = patience ? static_cast<int>(std::chrono::milliseconds(*patience).count()) : -1;
  ChildResult result;
  std::string attachment;
  for (MessageHeader header{}; receive(reading, patience_ms, reinterpret_cast<char*>(&header), sizeof header);) {
    if (header.size > 256 * kMiB) fail("a child process answers with more than 256 MiB");
    std::string text(header.size, '\0');
    if (!receive(reading, patience_ms, text.data(), text.size())) break;
    if (header.kind == Kind::place || header.kind == Kind::attachment) {
      (header.kind == Kind::place ? result.last_place : attachment) = std::move(text);
      continue;
    }
    leavers.pids.push_back(child);
    if (header.kind != Kind::answer) throw Error(text);
    result.answer = {std::move(text), std::move(attachment)};
    break;
  }
  return result;
}

}  // namespace rocport::core
