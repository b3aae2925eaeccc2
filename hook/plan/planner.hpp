#pragma once

#include <optional>
#include <string>

#include "hook/process.hpp"
#include "hook/start_plan.hpp"
#include "hook/state.hpp"

namespace rocport::hook {

struct PlannerInput {
  const HostPaths& paths;
  const OciState& state;
  // The hook's parent.
  pid_t runtime_pid;
  std::string bundle;
  // Of its config.json.
  std::string text;
  // Without it, why it cannot be had. That matters only if there is something to do.
  std::optional<ContainerProcess> process;
  std::string process_trouble;
};

// Decides, and books the GPUs. It changes nothing of the container's. Only for Phase::planner.
StartPlan plan_start(const PlannerInput& input);

}  // namespace rocport::hook
