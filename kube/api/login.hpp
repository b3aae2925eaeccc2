#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "core/sys/fd.hpp"
#include "kube/api/access.hpp"

namespace rocport::kube {

// Gets identities from a kubeconfig's credential plugin, and keeps each until it expires. Safe from any thread.
//
// A daemon may start no program, so a helper process does. The helper reads the kubeconfig for itself: whoever takes
// over the daemon cannot choose what it runs.
class Login {
 public:
  // Forks the helper, which first calls `confine`, so no thread may be running yet. The file may come later.
  Login(const std::string& kubeconfig, const std::function<void()>& confine);
  ~Login();

  // For an `access` that has a plugin. `pause` passes the time, and returns false to give up.
  Identity identity(const ApiAccess& access, const std::function<bool(std::chrono::milliseconds)>& pause);

  // The server has refused it, so the plugin is asked again.
  void forget(const Identity& refused);

 private:
  using Clock = std::chrono::steady_clock;

  // The plugin's latest run.
  struct Run {
    std::string server;
    CredentialPlugin plugin;
    // Nothing while it lasts.
    std::optional<Clock::time_point> ended;
    std::optional<Identity> identity;
    std::string trouble;
  };

  std::optional<Identity> advance(const ApiAccess& access, Clock::time_point wanted_since);
  void take_answer();

  Fd helper_;
  pid_t helper_pid_ = 0;
  std::mutex mutex_;
  Run run_{.ended = Clock::time_point::min()};
};

}  // namespace rocport::kube
