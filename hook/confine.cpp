#include "hook/confine.hpp"

#include <sched.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <memory>
#include <span>
#include <vector>

#include "core/sys/error.hpp"

namespace rocport::hook {
namespace {

using CapabilityList = std::vector<cap_value_t>;

// Debian reserves it, so no file and no process is its own.
constexpr uid_t kNoOne = 65533;

// By what takes them away. Architectures lack some; libseccomp then skips the name.
constexpr std::array kAlways = {
    "read", "pread64", "write", "writev", "close", "openat", "openat2", "fcntl", "getdents64", "lseek", "newfstatat",
    "fstat", "statx", "fstatfs", "readlink", "readlinkat", "access", "faccessat", "faccessat2", "getcwd", "poll",
    "ppoll", "getpid", "getppid", "gettid", "getuid", "geteuid", "wait4", "capget", "capset", "seccomp",
    // The C library's own
    "brk", "mmap", "mremap", "munmap", "madvise", "futex", "getrandom", "clock_gettime", "clock_nanosleep", "mprotect",
    "sigaltstack", "rt_sigprocmask", "rt_sigreturn", "restart_syscall", "set_robust_list", "exit", "exit_group"};
constexpr std::array kChanging = {"flock",     "fsync",     "mkdir",  "mkdirat",  "mknodat",   "linkat",
                                  "link",      "symlinkat", "rename", "renameat", "renameat2", "unlink",
                                  "unlinkat",  "chmod",     "fchmod", "fchmodat", "fchown",    "fchownat",
                                  "lsetxattr", "fchdir",    "umask",  "sendto"};
constexpr std::array kMounting = {"open_tree", "move_mount", "mount_setattr", "fsopen",
                                  "fsconfig",  "fsmount",    "mount",         "umount2"};
constexpr std::array kReaching = {"setns", "bpf", "pidfd_open", "pidfd_getfd"};
constexpr std::array kBecoming = {"setfsuid", "setfsgid", "setgroups", "pipe2"};

using Capabilities = std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)>;

// Of `wanted`, those that we have become the permitted and the effective set.
void keep_capabilities(const CapabilityList& wanted) {
  const Capabilities held(cap_get_proc(), cap_free);
  const Capabilities kept(cap_init(), cap_free);
  if (!held || !kept) fail_errno("cannot read the hook's capabilities");
  const auto holds = [&](cap_value_t capability) {
    cap_flag_value_t permitted = CAP_CLEAR;
    cap_get_flag(held.get(), capability, CAP_PERMITTED, &permitted);
    return permitted;
  };
  for (cap_value_t capability : wanted) {
    // An engine that itself runs in a container has only the wider one.
    if (capability == CAP_DAC_READ_SEARCH && holds(capability) == CAP_CLEAR) capability = CAP_DAC_OVERRIDE;
    cap_set_flag(kept.get(), CAP_PERMITTED, 1, &capability, holds(capability));
    cap_set_flag(kept.get(), CAP_EFFECTIVE, 1, &capability, holds(capability));
  }
  if (cap_set_proc(kept.get()) != 0) fail_errno("cannot drop the hook's capabilities");
}

// Each filter only narrows those before it.
class CallFilter {
 public:
  // The first allows what it lists, and sets no_new_privs. A later one refuses what it lists.
  explicit CallFilter(bool is_first)
      : listed_(is_first ? SCMP_ACT_ALLOW : kRefuse),
        filter_(seccomp_init(is_first ? kRefuse : SCMP_ACT_ALLOW), seccomp_release) {
    require(filter_ ? seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_NNP, is_first ? 1 : 0) : -ENOMEM);
    // A search tree. The kernel tries a new filter on every call that there is, which for a long list takes a while.
    if (is_first) require(seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_OPTIMIZE, 2));
  }

  CallFilter& with(std::span<const char* const> names) {
    for (const char* name : names) with(name);
    return *this;
  }

  CallFilter& with(const char* name, const std::vector<scmp_arg_cmp>& arguments = {}) {
    const int number = seccomp_syscall_resolve_name(name);
    require(number == __NR_SCMP_ERROR ? -ENOSYS : 0);
    if (number >= 0) {
      require(seccomp_rule_add_array(filter_.get(), listed_, number, arguments.size(), arguments.data()));
    }
    return *this;
  }

  void load() const { require(seccomp_load(filter_.get())); }

 private:
  static constexpr std::uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);

  static void require(int result) {
    errno = -result;
    if (result < 0) fail_errno("cannot confine the hook with seccomp");
  }

  std::uint32_t listed_;
  std::unique_ptr<void, void (*)(void*)> filter_;
};

void load_first_filter() {
  CallFilter filter(true);
  filter.with(kAlways).with(kChanging).with(kMounting).with(kReaching).with(kBecoming);
  // For the system log.
  filter.with("socket", {{0, SCMP_CMP_EQ, AF_UNIX, 0}, {1, SCMP_CMP_EQ, SOCK_DGRAM | SOCK_CLOEXEC, 0}});
  // For run_in_child(): the C library's fork, which shares nothing and makes no namespace.
  filter.with("clone", {{0, SCMP_CMP_EQ, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD, 0}});
  filter.with("prctl", {{0, SCMP_CMP_EQ, PR_SET_PDEATHSIG, 0}}).load();
}

CapabilityList capabilities_of(Phase phase) {
  if (phase == Phase::image_reader) return {CAP_DAC_READ_SEARCH};
  // To try the nodes as a rootless container's user, and to hand on to the reader.
  if (phase == Phase::planner) return {CAP_SETUID, CAP_SETGID, CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH};
  CapabilityList list = {CAP_DAC_OVERRIDE};
  if (phase == Phase::report) return list;
  // Mounts and nodes.
  list.insert(list.end(), {CAP_SYS_ADMIN, CAP_MKNOD, CAP_CHOWN, CAP_FOWNER});
  if (phase == Phase::inside_container) return list;
  // Entering the container's mount namespace, and acting as its user namespace's root.
  list.insert(list.end(), {CAP_SYS_PTRACE, CAP_SYS_CHROOT, CAP_SETUID, CAP_SETGID});
  if (phase == Phase::without_device_rules) return list;
  // Finding the device filter on kernels such as Debian 12's, and reading back a hardened one. The last is the
  // reader's.
  list.insert(list.end(), {CAP_NET_ADMIN, CAP_SYSLOG, CAP_DAC_READ_SEARCH});
  return list;
}

}  // namespace

void enter_phase(Phase phase) {
  if (phase == Phase::image_reader) {
    // A user namespace that lacks the id refuses this. There the reader keeps the rights of the engine's owner.
    setfsgid(kNoOne);
    setfsuid(kNoOne);
    // The change of ids cleared it.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
  }
  keep_capabilities(capabilities_of(phase));
  if (phase == Phase::start) load_first_filter();
  if (phase == Phase::inside_container) CallFilter(false).with(kReaching).with(kBecoming).with("clone").load();
  if (phase == Phase::planner) CallFilter(false).with(kReaching).with(kMounting).load();
  if (phase == Phase::image_reader) {
    CallFilter(false).with(kChanging).with(kBecoming).with("clone").with("socket").load();
  }
}

void create_files_as(uid_t uid, gid_t gid) {
  setfsgid(gid);
  setfsuid(uid);
  // Neither call reports failure, but each returns the present value.
  if (static_cast<uid_t>(setfsuid(-1)) != uid || static_cast<gid_t>(setfsgid(-1)) != gid) {
    fail("cannot act as {}:{}, which the container's user namespace maps", uid, gid);
  }
}

}  // namespace rocport::hook
