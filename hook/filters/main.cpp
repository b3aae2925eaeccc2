// Writes the hook's seccomp filters as a header, during the build. Compiling them at each start would make a
// container's start 1% longer.
#include <linux/filter.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <memory>
#include <span>
#include <vector>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::hook {
namespace {

// By what takes them away. Architectures lack some; libseccomp then skips the name.
constexpr std::array kAlways = {
    "read", "pread64", "write", "writev", "close", "openat", "openat2", "fcntl", "getdents64", "lseek", "newfstatat",
    "fstat", "statx", "fstatfs", "readlink", "readlinkat", "access", "faccessat", "faccessat2", "getcwd", "poll",
    "ppoll", "getpid", "getppid", "gettid", "getuid", "geteuid", "wait4", "capget", "capset", "seccomp",
    // The C library's own
    "brk", "mmap", "mremap", "munmap", "madvise", "futex", "getrandom", "clock_gettime", "clock_nanosleep", "mprotect",
    "sigaltstack", "rt_sigprocmask", "rt_sigreturn", "restart_syscall", "set_robust_list", "rseq", "sched_getaffinity",
    "sched_yield", "rt_sigaction", "exit", "exit_group",
    // And those of an older one
    "stat", "lstat", "nanosleep", "gettimeofday", "time"};
constexpr std::array kChanging = {"flock",     "fsync",     "mkdir",  "mkdirat",  "mknodat",   "linkat",
                                  "link",      "symlinkat", "rename", "renameat", "renameat2", "unlink",
                                  "unlinkat",  "chmod",     "fchmod", "fchmodat", "fchown",    "fchownat",
                                  "lsetxattr", "fchdir",    "umask",  "sendto"};
constexpr std::array kMounting = {"open_tree", "move_mount", "mount_setattr", "fsopen",
                                  "fsconfig",  "fsmount",    "mount",         "umount2"};
constexpr std::array kReaching = {"setns", "bpf", "pidfd_open", "pidfd_getfd"};
constexpr std::array kBecoming = {"setfsuid", "setfsgid", "setgroups", "pipe2"};

// The C library's flags for each. Neither makes a namespace.
constexpr scmp_arg_cmp kFork{0, SCMP_CMP_EQ, CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD};
constexpr scmp_arg_cmp kThread{0, SCMP_CMP_EQ,
                               CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SYSVSEM | CLONE_SIGHAND | CLONE_THREAD |
                                   CLONE_SETTLS | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID};

class CallFilter {
 public:
  // The first allows what it lists. A later one refuses what it lists.
  explicit CallFilter(bool is_first)
      : listed_(is_first ? SCMP_ACT_ALLOW : kRefuse),
        filter_(seccomp_init(is_first ? kRefuse : SCMP_ACT_ALLOW), seccomp_release) {
    // A search tree. The kernel tries a new filter on every call that there is, which for a long list takes a while.
    require(filter_ ? seccomp_attr_set(filter_.get(), SCMP_FLTATR_CTL_OPTIMIZE, is_first ? 2 : 1) : -ENOMEM);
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

  // No filter can see its flags. This answer makes the C library use clone instead.
  void without_clone3() { require(seccomp_rule_add(filter_.get(), SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(clone3), 0)); }

  std::string definition(std::string_view phase) const {
    const Fd code(memfd_create("filter", 0));
    require(seccomp_export_bpf(filter_.get(), code.get()));
    std::string text = fmt::format("inline sock_filter {}_filter[] = {{\n", phase);
    lseek(code.get(), 0, SEEK_SET);
    for (sock_filter step{}; read(code.get(), &step, sizeof step) == sizeof step;) {
      text += fmt::format("  {{{}, {}, {}, {}}},\n", step.code, step.jt, step.jf, step.k);
    }
    return text + "};\n";
  }

 private:
  static constexpr std::uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);

  static void require(int result) {
    errno = -result;
    if (result < 0) fail_errno("cannot compile a seccomp filter");
  }

  std::uint32_t listed_;
  std::unique_ptr<void, void (*)(void*)> filter_;
};

std::string filters_header() {
  CallFilter start(true);
  start.with(kAlways).with(kChanging).with(kMounting).with(kReaching).with(kBecoming);
  // For the system log.
  start.with("socket", {{0, SCMP_CMP_EQ, AF_UNIX, 0}, {1, SCMP_CMP_EQ, SOCK_DGRAM | SOCK_CLOEXEC, 0}});
  start.with("clone", {kFork}).with("clone", {kThread}).without_clone3();
  start.with("prctl", {{0, SCMP_CMP_EQ, PR_SET_PDEATHSIG, 0}});
  return "#include <linux/filter.h>\n" + start.definition("start") +
         CallFilter(false).with(kReaching).with(kBecoming).with("clone").definition("inside_container") +
         CallFilter(false).with(kReaching).with(kMounting).definition("planner") +
         CallFilter(false)
             .with(kChanging)
             .with(kBecoming)
             .with("clone", {kFork})
             .with("socket")
             .definition("image_reader");
}

}  // namespace
}  // namespace rocport::hook

int main() {
  try {
    rocport::write_atomically("call_filters.h", rocport::hook::filters_header(), {.durable = false});
    return 0;
  } catch (const std::exception& error) {
    rocport::log_line(error.what());
    return 1;
  }
}
