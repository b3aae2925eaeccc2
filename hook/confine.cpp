#include "hook/confine.hpp"

#include <call_filters.h>
#include <linux/seccomp.h>
#include <sys/capability.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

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

// Each filter only narrows those before it. filters/main.cpp says what they hold.
void load_filter(std::span<sock_filter> instructions) {
  const sock_fprog program{static_cast<unsigned short>(instructions.size()), instructions.data()};
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) != 0) {
    fail_errno("cannot confine the hook with seccomp");
  }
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
  if (phase == Phase::start && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) fail_errno("cannot set no_new_privs");
  if (phase == Phase::start) load_filter(start_filter);
  if (phase == Phase::inside_container) load_filter(inside_container_filter);
  if (phase == Phase::planner) load_filter(planner_filter);
  if (phase == Phase::image_reader) load_filter(image_reader_filter);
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
