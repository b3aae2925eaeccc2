#include "hook/report.hpp"

#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/grant/edits.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/output.hpp"
#include "core/sys/system_log.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {

std::string report_text(const Report& report) {
  std::string text;
  const auto add = [&](std::string_view title, std::string_view line) {
    constexpr std::size_t longest = 2000;
    if (!line.empty()) text += fmt::format("{}: {}\n", title, printable(line.substr(0, longest)));
  };
  for (const std::string& gpu : report.gpus) add("GPU", gpu);
  add("Nodes", report.nodes);
  add("ROCm", report.rocm);
  for (const std::string& note : report.notes) add("Note", note);
  return text;
}

void log_note(std::string_view container_id, std::string_view message) {
  log_line(message);
  send_to_system_log(LOG_NOTICE, kHookProgram, container_id, message);
}

void RuntimeOutput::open() {
  struct stat ours {};
  if (std::exchange(opened_, true) || fstat(STDERR_FILENO, &ours) != 0) return;
  if (!S_ISCHR(ours.st_mode) || ours.st_rdev != makedev(1, 3)) return;
  const Fd parent(syscall(new_call::kPidfdOpen, getppid(), 0));
  errors_ = Fd(syscall(new_call::kPidfdGetfd, parent.get(), STDERR_FILENO, 0));
  const std::string command = read_attribute(fmt::format("/proc/{}/cmdline", getppid())).value_or("");
  std::string_view arguments = command;
  take_field(arguments, '\0');
  log_.emplace(parse_runtime_call(split(arguments, '\0')), 0);
}

void RuntimeOutput::tell_refusal(std::string_view container_id, std::string_view message) try {
  log_line(message);
  send_to_system_log(LOG_ERR, kHookProgram, container_id, message);
  open();
  if (!log_) return;
  const std::string line = fmt::format("rocport-hook: {}\n", printable(message));
  [[maybe_unused]] const ssize_t written = write(errors_.get(), line.data(), line.size());
  log_->write("error", message);
} catch (const std::exception&) {
  // The exit status still refuses the container.
}

}  // namespace rocport::hook
