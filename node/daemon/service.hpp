#pragma once

#include <chrono>
#include <initializer_list>
#include <string>

#include "core/sys/fd.hpp"

namespace rocport::node {

// A daemon's dealings with whatever started it. Without systemd the notices go nowhere.
class Service {
 public:
  // Make it before any thread starts: it blocks SIGTERM, SIGINT and SIGHUP, and threads inherit that.
  // SIGPIPE is ignored.
  Service();

  void announce_ready() const;

  // A unit makes a folder of the kubelet's writable only if that exists when the service starts, and making it
  // beforehand would keep MicroK8s from putting its link there. True, and logged, if the daemon should end for that.
  bool needs_new_sandbox(const std::string& folder) const;

  // The line that `systemctl status` shows.
  void announce_status(const std::string& status) const;

  // Sleeps until a descriptor can be read (negative ones are skipped), SIGHUP comes or the time is up, and feeds the
  // watchdog. False means that the daemon is to stop.
  bool wait(std::chrono::milliseconds longest, std::initializer_list<int> descriptors = {});

 private:
  Fd signals_;
  // 0 without a watchdog.
  std::chrono::milliseconds feeding_interval_{0};
};

// With `killing`, a daemon that has CAP_KILL keeps it. It is in effect only within kill_process().
enum class Keep { nothing, killing };

// Drops every capability, and forbids the system calls that run programs, mount, make nodes, trace processes or change
// the kernel. Call it before any thread starts.
void confine_service(Keep keep = Keep::nothing);

// The same for a daemon's helper, which may still run programs.
void confine_helper();

bool may_kill();
// For this thread, and those that it starts from now on.
void give_up_killing();
// Sends SIGKILL, whoever's the process is. False if it has ended already.
bool kill_process(const Fd& pidfd);

}  // namespace rocport::node
