#include "hook/process.hpp"

#include <linux/magic.h>
#include <poll.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/sys/error.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {

ContainerProcess::ContainerProcess(const HostPaths& paths, pid_t pid)
    : pid_(pid), handle_(syscall(SYS_pidfd_open, pid, 0)) {
  if (!handle_) fail_errno("cannot find the container's process {}", pid);
  proc_ = open_file(fmt::format("{}/{}", paths.proc, pid), O_PATH | O_DIRECTORY);
  own_proc_ = open_file(paths.proc + "/self", O_PATH | O_DIRECTORY);
  if (!is_on_file_system(proc_, PROC_SUPER_MAGIC)) fail("{} is not a proc file system", paths.proc);
  // If it still lives now, the folder just opened is its own.
  pollfd ended{.fd = handle_.get(), .events = POLLIN};
  if (poll(&ended, 1, 0) != 0) fail("the container's process {} has ended", pid);
}

std::string ContainerProcess::read(const std::string& name) const {
  return read_all(open_file(name, O_RDONLY, proc_.get()).get(), kMiB, name);
}

Fd ContainerProcess::folder(const std::string& link) const {
  Fd found = try_open(link, O_PATH | O_DIRECTORY, proc_.get());
  if (!found) fail_errno("cannot open /proc/{}/{}", pid_, link);
  return found;
}

bool ContainerProcess::shares_namespace(const std::string& kind) const {
  const auto identity = [&](const Fd& process) {
    struct stat status {};
    if (fstatat(process.get(), ("ns/" + kind).c_str(), &status, 0) != 0 && errno != ENOENT) {
      fail_errno("cannot examine the {} namespace of process {}", kind, pid_);
    }
    return status;
  };
  return same_file(identity(proc_), identity(own_proc_));
}

IdMaps ContainerProcess::id_maps() const {
  // Read from within the same namespace, the files would map to that namespace's parent.
  return shares_namespace("user") ? IdMaps() : IdMaps{IdMap(read("uid_map")), IdMap(read("gid_map"))};
}

void ContainerProcess::enter_mount_namespace() const {
  if (setns(handle_.get(), CLONE_NEWNS) != 0) fail_errno("cannot enter the mount namespace of process {}", pid_);
}

}  // namespace rocport::hook
