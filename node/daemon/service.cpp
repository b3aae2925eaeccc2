#include "node/daemon/service.hpp"

#include <poll.h>
#include <seccomp.h>
#include <sys/capability.h>
#include <sys/signalfd.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <memory>
#include <vector>

#include "core/sys/error.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::node {
namespace {

// A list of what is allowed would break with every new release of gRPC, libcurl or the C library.
constexpr std::string_view kForbiddenCalls =
    "mount umount2 mount_setattr move_mount open_tree fsopen fsconfig fsmount fspick pivot_root chroot "
    "setns unshare mknod mknodat open_by_handle_at "
#ifndef __SANITIZE_ADDRESS__  // The leak check traces its own threads.
    "ptrace "
#endif
    "process_vm_readv process_vm_writev pidfd_getfd perf_event_open bpf userfaultfd io_uring_setup "
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff acct "
    "add_key request_key keyctl settimeofday clock_settime iopl ioperm";

using Capabilities = std::unique_ptr<std::remove_pointer_t<cap_t>, int (*)(void*)>;

// This thread has CAP_KILL in `sets`, and no other capability.
void have_only_kill(std::initializer_list<cap_flag_t> sets) {
  const Capabilities wanted(cap_init(), cap_free);
  const cap_value_t kill = CAP_KILL;
  for (const cap_flag_t set : sets) cap_set_flag(wanted.get(), set, 1, &kill, CAP_SET);
  if (cap_set_proc(wanted.get()) != 0) fail_errno("cannot change this process's capabilities");
}

void drop_capabilities(Keep keep) {
  // This needs CAP_SETPCAP. Without it the bounding set stays, and the seccomp filter's no_new_privs makes it useless.
  for (cap_value_t capability = 0; capability < cap_max_bits(); ++capability) cap_drop_bound(capability);
  if (keep == Keep::killing && may_kill()) return have_only_kill({CAP_PERMITTED});
  have_only_kill({});
}

void forbid_system_calls(std::string_view names) {
  const std::unique_ptr<void, void (*)(scmp_filter_ctx)> filter(seccomp_init(SCMP_ACT_ALLOW), seccomp_release);
  if (!filter) fail("cannot make a seccomp filter");
  int result = 0;
  for (const std::string_view name : split(names, ' ')) {
    const int call = seccomp_syscall_resolve_name(std::string(name).c_str());
    if (call != __NR_SCMP_ERROR && result == 0) result = seccomp_rule_add(filter.get(), SCMP_ACT_ERRNO(EPERM), call, 0);
  }
  if (result == 0) result = seccomp_load(filter.get());
  errno = -result;
  if (result != 0) fail_errno("cannot load a seccomp filter; the kernel needs CONFIG_SECCOMP_FILTER");
}

}  // namespace

Service::Service() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, number);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  signals_ = Fd(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!signals_) fail_errno("cannot listen for signals");
  std::uint64_t microseconds = 0;
  if (sd_watchdog_enabled(0, &microseconds) > 0) feeding_interval_ = std::chrono::milliseconds(microseconds / 2000 + 1);
}

void Service::announce_ready() const {
  sd_notify(0, "READY=1");
}

bool Service::needs_new_sandbox(const std::string& folder) const {
  if (std::getenv("NOTIFY_SOCKET") == nullptr || access(folder.c_str(), W_OK) == 0 || errno != EROFS) return false;
  log_event("{} is read-only in this sandbox; ending, to be started anew. If this repeats, add it to ReadWritePaths=",
            folder);
  return true;
}

void Service::announce_status(const std::string& status) const {
  sd_notify(0, ("STATUS=" + printable(status)).c_str());
}

bool Service::wait(std::chrono::milliseconds longest, std::initializer_list<int> descriptors) {
  if (feeding_interval_.count() != 0) {
    sd_notify(0, "WATCHDOG=1");
    longest = std::min(longest, feeding_interval_);
  }
  std::vector<pollfd> watched = {{signals_.get(), POLLIN, 0}};
  for (const int descriptor : descriptors) watched.push_back({descriptor, POLLIN, 0});
  const int timeout = static_cast<int>(std::clamp<std::int64_t>(longest.count(), 0, INT32_MAX));
  if (poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR) fail_errno("cannot wait for events");

  signalfd_siginfo received{};
  if (read(signals_.get(), &received, sizeof received) < 0 || received.ssi_signo == SIGHUP) return true;
  log_event("stopping on {}", received.ssi_signo == SIGINT ? "SIGINT" : "SIGTERM");
  sd_notify(0, "STOPPING=1");
  return false;
}

void confine_service(Keep keep) {
  drop_capabilities(keep);
  forbid_system_calls(fmt::format("execve execveat {}", kForbiddenCalls));
}

void confine_helper() {
  drop_capabilities(Keep::nothing);
  forbid_system_calls(kForbiddenCalls);
}

bool may_kill() {
  const Capabilities sets(cap_get_proc(), cap_free);
  cap_flag_value_t value = CAP_CLEAR;
  return sets && cap_get_flag(sets.get(), CAP_KILL, CAP_PERMITTED, &value) == 0 && value == CAP_SET;
}

void give_up_killing() {
  have_only_kill({});
}

bool kill_process(const Fd& pidfd) {
  have_only_kill({CAP_PERMITTED, CAP_EFFECTIVE});
  const int cause = syscall(new_call::kPidfdSendSignal, pidfd.get(), SIGKILL, nullptr, 0) == 0 ? 0 : errno;
  have_only_kill({CAP_PERMITTED});
  errno = cause;
  if (cause != 0 && cause != ESRCH) fail_errno("cannot send SIGKILL");
  return cause == 0;
}

}  // namespace rocport::node
