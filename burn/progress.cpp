#include "burn/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/sys/output.hpp"

namespace rocport::burn {
namespace {

bool can_redraw() {
  const char* const terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && terminal != nullptr && std::string_view(terminal) != "dumb";
}

// A line that wrapped could not be drawn over.
std::size_t usable_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col - 1 : 79;
}

}  // namespace

ProgressDisplay::ProgressDisplay(unsigned seconds) : seconds_(seconds), on_terminal_(can_redraw()) {}

void ProgressDisplay::say(const std::string& line) {
  const std::string status = drawn_;
  draw("");
  log_line(line);
  draw(status);
}

void ProgressDisplay::show(double elapsed, const std::vector<const Tally*>& running,
                           const std::vector<DeviceResult>& all) {
  double gflops = 0;
  double gigabytes = 0;
  for (const Tally* const tally : running) {
    gflops += tally->gflops();
    gigabytes += tally->gigabytes_per_second();
  }
  if (elapsed < next_ || gflops == 0) return;
  next_ = elapsed + (on_terminal_ ? 0.25 : std::clamp(seconds_ / 10.0, 1.0, 30.0));
  std::uint64_t errors = 0;
  for (const DeviceResult& each : all) errors += each.tally.errors();
  const double part = std::min(1.0, elapsed / seconds_);
  const std::string status =
      fmt::format("{:.0f}/{} s, {}/{} running, {} error{}, {:.0f} GFLOPS, {:.0f} GB/s", part * seconds_, seconds_,
                  running.size(), all.size(), errors, errors == 1 ? "" : "s", gflops, gigabytes);
  if (!on_terminal_) return log_line(status);
  const std::string bar(static_cast<std::size_t>(part * 10), '#');
  draw(fmt::format("[{:.<10}] {}", bar, status).substr(0, usable_columns()));
}

void ProgressDisplay::draw(const std::string& line) {
  if (line == drawn_) return;
  drawn_ = line;
  const std::string bytes = "\r" + line + "\x1b[K";
  // The test goes on without its terminal.
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, bytes.data(), bytes.size());
}

}  // namespace rocport::burn
