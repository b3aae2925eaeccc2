#include "hook/mounts.hpp"

#include <sys/mount.h>
#include <unistd.h>

#include "core/sys/error.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

// From linux/mount.h, which older systems lack. The flags of a mount have the values of MS_RDONLY and its kin.
struct MountAttributes {
  std::uint64_t set = 0;
  std::uint64_t clear = 0;
  std::uint64_t propagation = 0;
  std::uint64_t user_namespace = 0;
};
constexpr unsigned kCopy = 1U | O_CLOEXEC;
constexpr unsigned kRecursive = 0x8000;
constexpr unsigned kCloseOnExec = 1;
constexpr unsigned kSetString = 1;
constexpr unsigned kCreate = 6;
constexpr unsigned kBothByDescriptor = 0x04 | 0x40;

// The older calls take only a path. This one leads to the descriptor, whatever has been renamed meanwhile.
std::string path_of(const Fd& file) {
  return fmt::format("/proc/self/fd/{}", file.get());
}

void change_mount(const Fd& root, unsigned long flags, const char* change) {
  if (mount(nullptr, path_of(root).c_str(), nullptr, flags, nullptr) != 0) fail_errno("cannot make a mount {}", change);
}

}  // namespace

DetachedMount DetachedMount::read_only_copy(const std::string& host_path) {
  const auto copy = [&](unsigned depth) {
    Fd tree(syscall(new_call::kOpenTree, AT_FDCWD, host_path.c_str(), kCopy | depth));
    if (!tree) fail_errno("cannot mount the host's {}", printable(host_path));
    return tree;
  };
  Fd tree = copy(kRecursive);
  const MountAttributes sealed{.set = MS_RDONLY | MS_NOSUID | MS_NODEV, .propagation = MS_PRIVATE};
  if (syscall(new_call::kMountSetattr, tree.get(), "", AT_EMPTY_PATH | kRecursive, &sealed, sizeof sealed) == 0) {
    return DetachedMount(std::move(tree));
  }
  if (errno != ENOSYS) fail_errno("cannot make the mount of {} read-only", printable(host_path));
  // Before Linux 5.12 a remount reaches one mount only, so those below are left out rather than left writable.
  return DetachedMount(copy(0), true);
}

DetachedMount DetachedMount::copy_of(const Fd& source) {
  Fd tree(syscall(new_call::kOpenTree, source.get(), "", kCopy | AT_EMPTY_PATH | kRecursive));
  if (!tree) fail_errno("cannot copy a mount");
  return DetachedMount(std::move(tree));
}

DetachedMount DetachedMount::tmpfs(const std::string& mount_label, bool with_devices) {
  const Fd context(syscall(new_call::kFsopen, "tmpfs", kCloseOnExec));
  const auto set = [&](const char* key, const char* value) {
    return syscall(new_call::kFsconfig, context.get(), kSetString, key, value, 0) == 0;
  };
  // A kernel without SELinux does not know "context".
  const bool made = context && set("source", "rocport") && set("mode", "755") && set("size", "20m") &&
                    (mount_label.empty() || set("context", mount_label.c_str()) || errno == EINVAL) &&
                    syscall(new_call::kFsconfig, context.get(), kCreate, nullptr, nullptr, 0) == 0;
  Fd root(made ? syscall(new_call::kFsmount, context.get(), kCloseOnExec, MS_NOSUID | (with_devices ? 0 : MS_NODEV))
               : -1);
  if (!root) fail_errno("cannot make a tmpfs for the container");
  return DetachedMount(std::move(root));
}

void DetachedMount::attach(const Fd& target, std::string_view name) const {
  if (syscall(new_call::kMoveMount, root_.get(), "", target.get(), "", kBothByDescriptor) != 0) {
    fail_errno("cannot mount at the container's {}", printable(name));
  }
  if (!seal_on_attach_) return;
  try {
    change_mount(root_, MS_PRIVATE, "private");
    make_read_only(root_);
  } catch (const Error&) {
    // The container may start without it, but never with the host's files writable.
    detach(root_);
    throw;
  }
}

void make_read_only(const Fd& mount) {
  change_mount(mount, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV, "read-only");
}

void stop_outward_propagation(const Fd& mount) {
  change_mount(mount, MS_SLAVE, "keep to the container");
}

void detach(const Fd& mount) {
  if (umount2(path_of(mount).c_str(), MNT_DETACH) != 0) fail_errno("cannot detach a scratch mount");
}

Fd make_mount_point(const Fd& folder, const std::string& name, bool is_folder) {
  const int result =
      is_folder ? mkdirat(folder.get(), name.c_str(), 0755) : mknodat(folder.get(), name.c_str(), S_IFREG | 0644, 0);
  Fd point = result == 0 ? find_below(folder, name) : Fd();
  if (!point) fail_errno("cannot create {} in the container", quote(name));
  return point;
}

}  // namespace rocport::hook
