#include "core/holdings/process_identity.hpp"

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

struct ProcessStatus {
  std::uint64_t start_ticks = 0;
  bool ended = false;
};

std::optional<ProcessStatus> read_process_status(const HostPaths& paths, pid_t pid) {
  const std::string path = fmt::format("{}/{}/stat", paths.proc, pid);
  const std::optional<std::string> text = read_attribute(path);
  if (!text && (errno == ENOENT || errno == ESRCH)) return std::nullopt;
  if (!text) fail_errno("cannot read {}", printable(path));
  // The second field is the process's own name, which may hold spaces and brackets.
  const std::string_view line = *text;
  const std::vector<std::string_view> after_name = split(line.substr(line.rfind(')') + 1), ' ');
  const auto field = [&](std::size_t number) { return after_name[number - 2]; };
  if (after_name.size() < 21) fail("cannot understand {}", printable(path));
  // A process whose first thread has left shows as a zombie while its other threads work on.
  const bool ended = (field(3) == "Z" || field(3) == "X") && parse_number(field(20)).value_or(0) <= 1;
  return ProcessStatus{parse_number(field(22)).value_or(0), ended};
}

}  // namespace

std::string read_boot_id(const HostPaths& paths) {
  const std::string path = paths.proc + "/sys/kernel/random/boot_id";
  std::optional<std::string> boot_id = read_attribute(path);
  if (!boot_id) fail_errno("cannot read {}", printable(path));
  return std::move(*boot_id);
}

std::string read_pid_namespace(const HostPaths& paths) {
  return read_link(paths.proc + "/self/ns/pid").value_or("");
}

ProcessIdentity identify_process(const HostPaths& paths, pid_t pid) {
  const std::optional<ProcessStatus> status = read_process_status(paths, pid);
  if (!status) fail("process {} does not exist", pid);
  return {read_boot_id(paths), pid, status->start_ticks};
}

bool is_running(const HostPaths& paths, const ProcessIdentity& process, const std::string& boot_id) {
  if (process.boot_id != boot_id) return false;
  const std::optional<ProcessStatus> status = read_process_status(paths, process.pid);
  return status && status->start_ticks == process.start_ticks && !status->ended;
}

}  // namespace rocport::core
