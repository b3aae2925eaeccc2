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

#include "core/sys/error.hpp"

namespace rocport::hook {
namespace {

constexpr std::array kCapabilities = {
    CAP_SYS_ADMIN,  CAP_SYS_CHROOT,                                // mounts, bpf, entering the mount namespace
    CAP_MKNOD,      CAP_CHOWN,      CAP_FOWNER, CAP_DAC_OVERRIDE,  // nodes and the loader cache
    CAP_SETUID,     CAP_SETGID,                                    // acting as a user namespace's root
    CAP_SYS_PTRACE,                                                // /proc/PID/root
    CAP_NET_ADMIN,  // finding the device filter, on kernels such as Debian 12's
    CAP_SYSLOG,     // reading back a hardened device filter
};

// Architectures lack some of these; libseccomp then skips the name.
constexpr std::array kSystemCalls = {
    // Files
    "read", "pread64", "write", "writev", "close", "openat", "openat2", "fcntl", "flock", "fsync", "getdents64",
    "lseek", "newfstatat", "fstat", "statx", "fstatfs", "readlink", "readlinkat", "access", "faccessat", "faccessat2",
    "getcwd", "mkdir", "mkdirat", "mknodat", "linkat", "link", "symlinkat", "rename", "renameat", "renameat2", "unlink",
    "unlinkat", "chmod", "fchmod", "fchmodat", "fchown", "fchownat", "lsetxattr", "fchdir", "umask",
    // Mounts and the device filter
    "open_tree", "move_mount", "mount_setattr", "fsopen", "fsconfig", "fsmount", "mount", "umount2", "setns", "bpf",
    // This process and the container's
    "pidfd_open", "pidfd_getfd", "poll", "ppoll", "getpid", "getppid", "gettid", "getuid", "geteuid", "setfsuid",
    "setfsgid", "setgroups", "capget", "capset", "sendto", "pipe2", "wait4", "set_robust_list",
    // The C library's own
    "brk", "mmap", "mremap", "munmap", "madvise", "futex", "getrandom", "clock_gettime", "clock_nanosleep", "mprotect",
    "sigaltstack", "rt_sigprocmask", "rt_sigreturn", "restart_syscall", "exit", "exit_group"};

using Capabilities = std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)>;

// Of kCapabilities, those that we have become the permitted and the effective set.
void set_capabilities() {
  const Capabilities held(cap_get_proc(), cap_free);
  const Capabilities kept(cap_init(), cap_free);
  if (!held || !kept) fail_errno("cannot read the hook's capabilities");
  for (const cap_value_t capability : kCapabilities) {
    cap_flag_value_t permitted = CAP_CLEAR;
    cap_get_flag(held.get(), capability, CAP_PERMITTED, &permitted);
    cap_set_flag(kept.get(), CAP_PERMITTED, 1, &capability, permitted);
    cap_set_flag(kept.get(), CAP_EFFECTIVE, 1, &capability, permitted);
  }
  if (cap_set_proc(kept.get()) != 0) fail_errno("cannot drop the hook's capabilities");
}

void require_seccomp(int result) {
  errno = -result;
  if (result < 0) fail_errno("cannot confine the hook with seccomp");
}

// Also sets no_new_privs.
void filter_system_calls() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)), seccomp_release);
  require_seccomp(filter ? 0 : -ENOMEM);
  for (const char* name : kSystemCalls) {
    const int number = seccomp_syscall_resolve_name(name);
    require_seccomp(number == __NR_SCMP_ERROR ? -ENOSYS : 0);
    if (number >= 0) require_seccomp(seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, number, 0));
  }
  // For the system log.
  const std::array<scmp_arg_cmp, 2> local_datagram = {
      {{0, SCMP_CMP_EQ, AF_UNIX, 0}, {1, SCMP_CMP_EQ, SOCK_DGRAM | SOCK_CLOEXEC, 0}}};
  require_seccomp(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(socket), 2, local_datagram.data()));
  // For run_in_child(): the C library's fork, which shares nothing and makes no namespace.
  const scmp_arg_cmp plain_fork{0, SCMP_CMP_EQ, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD, 0};
  require_seccomp(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, &plain_fork));
  const scmp_arg_cmp end_with_parent{0, SCMP_CMP_EQ, PR_SET_PDEATHSIG, 0};
  require_seccomp(seccomp_rule_add_array(filter.get(), SCMP_ACT_ALLOW, SCMP_SYS(prctl), 1, &end_with_parent));
  require_seccomp(seccomp_load(filter.get()));
}

}  // namespace

void confine_hook() {
  set_capabilities();
  filter_system_calls();
}

void create_files_as(uid_t uid, gid_t gid) {
  setfsgid(gid);
  setfsuid(uid);
  // Neither call reports failure, but each returns the present value.
  if (static_cast<uid_t>(setfsuid(-1)) != uid || static_cast<gid_t>(setfsgid(-1)) != gid) {
    fail("cannot act as {}:{}, which the container's user namespace maps", uid, gid);
  }
  // Leaving uid 0 cleared the effective file capabilities.
  set_capabilities();
}

}  // namespace rocport::hook
