#include "hook/report.hpp"

#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/start/runtime_log.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/system_log.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

// crun sends a hook's output to /dev/null, and reports only the exit status. Engines read crun's own standard
// error and log file.
void tell_parent_if_silenced(std::string_view message) {
  struct stat ours {};
  if (fstat(STDERR_FILENO, &ours) != 0 || !S_ISCHR(ours.st_mode) || ours.st_rdev != makedev(1, 3)) return;
  const Fd parent(syscall(SYS_pidfd_open, getppid(), 0));
  const Fd errors(syscall(SYS_pidfd_getfd, parent.get(), STDERR_FILENO, 0));
  const std::string line = fmt::format("rocport-hook: {}\n", printable(message));
  [[maybe_unused]] const ssize_t written = write(errors.get(), line.data(), line.size());
  const std::string command = read_attribute(fmt::format("/proc/{}/cmdline", getppid())).value_or("");
  std::string_view arguments = command;
  take_field(arguments, '\0');
  write_runtime_log(parse_runtime_call(split(arguments, '\0')), "error", message);
}

}  // namespace

std::string report_text(const Grant& grant, const Report& report) {
  std::string text;
  const auto add = [&](std::string_view title, std::string_view line) {
    constexpr std::size_t longest = 2000;
    if (!line.empty()) text += fmt::format("{}: {}\n", title, printable(line.substr(0, longest)));
  };
  for (const Gpu& gpu : grant.gpus) {
    add("GPU", fmt::format("{} ({}{}{}), at {}", gpu.index, gpu.name, gpu.gfx_target.empty() ? "" : ", ",
                           gpu.gfx_target, render_node(gpu.render_minor).path));
  }
  if (grant.gpus.empty()) {
    std::vector<std::string> paths;
    paths.reserve(grant.listed.size());
    for (const ListedNode& listed : grant.listed) paths.push_back(listed.node.path);
    add("GPU", paths.empty() ? "none" : fmt::format("none booked; the engine has added {}", first_few(paths)));
  }
  add("Nodes", report.nodes);
  add("ROCm", report.rocm);
  for (const std::string& note : report.notes) add("Note", note);
  return text;
}

void log_note(std::string_view container_id, std::string_view message) {
  log_line(message);
  send_to_system_log(LOG_NOTICE, kHookProgram, container_id, message);
}

void log_refusal(std::string_view container_id, std::string_view message) {
  log_line(message);
  send_to_system_log(LOG_ERR, kHookProgram, container_id, message);
  tell_parent_if_silenced(message);
}

}  // namespace rocport::hook
