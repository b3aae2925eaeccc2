#include "core/sys/child.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <vector>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

// The child writes places, each a mark, a name and a NUL; then one more mark, its answer or error, and the end mark.
namespace rocport::inline core {
namespace {

constexpr std::size_t kUsualAnswer = 256 * std::size_t{1024};
constexpr char kPlaceMark = 'p';
constexpr char kAnswerMark = 'a';
constexpr char kErrorMark = 'e';
constexpr std::string_view kEndMark = "\nend";

[[noreturn]] void be_child(const Fd& parent, const std::function<std::string(const Progress&)>& work) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A runtime waits for the end of a hook's output.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (stream != parent.get()) close(stream);
  }
  const auto send = [&](std::string_view bytes) { write_all(parent.get(), bytes, "a pipe"); };
  const auto send_last = [&](char mark, std::string_view text) {
    for (const std::string_view part : {std::string_view(&mark, 1), text, kEndMark}) send(part);
  };
  try {
    try {
      send_last(kAnswerMark, work([&](std::string_view place) { send(kPlaceMark + std::string(place) + '\0'); }));
    } catch (const std::exception& error) {
      send_last(kErrorMark, error.what());
    }
  } catch (...) {
    _exit(1);
  }
  // At its exit the pipe would close only after the memory is freed.
  close(parent.get());
  _exit(0);
}

// Children that have answered. They are waited for at the end, so that their exit costs us no time.
struct Leavers {
  std::vector<pid_t> pids;

  ~Leavers() {
    for (const pid_t pid : pids) waitpid(pid, nullptr, 0);
  }
};

// False if the child fell silent before its end.
bool read_to_end(const Fd& child, std::chrono::milliseconds patience, std::string& bytes) {
  std::array<char, 16384> buffer;
  while (true) {
    pollfd readable{.fd = child.get(), .events = POLLIN};
    const int ready = poll(&readable, 1, static_cast<int>(patience.count()));
    if (ready == 0) return false;
    const ssize_t count = ready < 0 ? -1 : read(child.get(), buffer.data(), buffer.size());
    if (count == 0) return true;
    if (count < 0 && errno != EINTR) fail_errno("cannot read from a child process");
    if (count > 0) bytes.append(buffer.data(), count);
  }
}

}  // namespace

ChildResult run_in_child(std::chrono::seconds patience, const std::function<std::string(const Progress&)>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_errno("cannot make a pipe");
  const Fd reading(ends[0]);
  Fd writing(ends[1]);
  // So that a usual answer is written in one go.
  fcntl(writing.get(), F_SETPIPE_SZ, kUsualAnswer);
  const pid_t child = fork();
  if (child < 0) fail_errno("cannot fork");
  if (child == 0) be_child(writing, work);
  writing = Fd();

  std::string bytes;
  bytes.reserve(kUsualAnswer);
  const bool ended = read_to_end(reading, patience, bytes);
  ChildResult result;
  std::string_view rest = bytes;
  while (rest.starts_with(kPlaceMark)) result.last_place = take_field(rest, '\0').substr(1);
  if (!ended) return result;
  static Leavers leavers;
  leavers.pids.push_back(child);
  if (!rest.ends_with(kEndMark)) fail("a child process was cut short");
  rest.remove_suffix(kEndMark.size());
  if (rest.starts_with(kErrorMark)) fail("{}", rest.substr(1));
  bytes.resize(bytes.size() - kEndMark.size());
  result.answer = std::move(bytes.erase(0, bytes.size() - rest.size() + 1));
  return result;
}

}  // namespace rocport::core
