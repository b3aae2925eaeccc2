#include "hook/process.hpp"

#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {

constexpr std::string_view kWrongStage = "the hook belongs at prestart or createRuntime";

ContainerProcess::ContainerProcess(const HostPaths& paths, pid_t pid)
    : pid_(pid), handle_(syscall(new_call::kPidfdOpen, pid, 0)) {
  if (!handle_ && errno == ENOSYS) fail_on_old_kernel("pidfd_open");
  if (!handle_) fail_errno("cannot find the container's process {}", pid);
  proc_ = open_file(fmt::format("{}/{}", paths.proc, pid), O_PATH | O_DIRECTORY);
  if (!is_on_file_system(proc_, PROC_SUPER_MAGIC)) fail("{} is not a proc file system", paths.proc);
  // If it still lives now, the folder just opened is its own.
  pollfd ended{.fd = handle_.get(), .events = POLLIN};
  if (poll(&ended, 1, 0) != 0) fail("the container's process {} has ended", pid);

  const auto has_own = [&](const std::string& kind) {
    struct stat theirs {};
    if (fstatat(proc_.get(), ("ns/" + kind).c_str(), &theirs, 0) != 0 && errno != ENOENT) {
      fail_errno("cannot examine the {} namespace of process {}", kind, pid);
    }
    const auto ours = status_of(paths.proc + "/self/ns/" + kind);
    return ours && !same_file(*ours, theirs);
  };
  if (!has_own("mnt")) fail("process {} has no mount namespace of its own; {}", pid, kWrongStage);
  has_own_users_ = has_own("user");
  host_root_ = try_open("root", O_PATH | O_DIRECTORY, proc_.get());
  if (!host_root_) fail_errno("cannot open /proc/{}/root", pid);
}

std::string ContainerProcess::read(const std::string& name) const {
  return read_all(open_file(name, O_RDONLY, proc_.get()).get(), kMiB, name);
}

Fd ContainerProcess::open_root(const std::string& path) const {
  Fd root = find_in_root(host_root_, path);
  if (!root) fail_errno("cannot open the container's root {}", quote(path));
  if (same_file(status_of(root), status_of(host_root_)) || !is_mount_root(root)) {
    fail("{} is not a container's root; {}", quote(path), kWrongStage);
  }
  return root;
}

void ContainerProcess::enter_mount_namespace() const {
  if (setns(handle_.get(), CLONE_NEWNS) != 0) fail_errno("cannot enter the mount namespace of process {}", pid_);
}

}  // namespace rocport::hook
