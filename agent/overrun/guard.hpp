#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "agent/notice.hpp"
#include "agent/overrun/decision.hpp"
#include "agent/tasks.hpp"
#include "core/sys/errand.hpp"

namespace rocport::agent {

// Confines the agent. It keeps the right to end processes only if the settings ask for that now.
void confine_agent(const HostPaths& paths);

// Carries out on_overrun = "stop", as the task "overrun".
class OverrunGuard {
 public:
  // What the agent knows in one of its rounds.
  struct Round {
    std::shared_ptr<const node::NodeSnapshot> node;
    std::vector<Assignment> entitlements;
    // Before the kubelet was asked.
    SampleTime began;
    // Why the first two may not be those of now; empty if they are.
    std::string doubt;
  };

  OverrunGuard(const HostPaths& paths, Tasks& tasks);

  // Takes a sample, and returns a warning for each container that it has ended.
  std::vector<Notice> look(Round round);
  // By Gpu::name.
  const std::map<std::string, std::uint64_t>& stops() const { return stops_; }

 private:
  class Sampler;
  struct Outcome {
    std::vector<Overrun> stopped;
    std::string trouble;
  };

  Tasks& tasks_;
  // The errand may outlive us.
  std::shared_ptr<Sampler> sampler_;
  Errand<Outcome> errand_;
  bool was_wanted_ = false;
  std::map<std::string, std::uint64_t> stops_;
};

}  // namespace rocport::agent
