#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/top/pod_names.hpp"
#include "cli/top/sample.hpp"
#include "core/host/kfd_processes.hpp"
#include "node/process_place.hpp"

// Who is on each GPU, and how full it is. Nothing here reads a file.
namespace rocport::cli {

struct SeenProcess {
  node::ProcessPlace place;
  // The kernel's short name for it, which is its own word.
  std::string name;
};

struct UseFacts {
  std::vector<Holding> holdings;
  std::vector<VramUse> memory;
  // Those that hold memory, and the first ones of the containers on their GPUs.
  std::map<pid_t, SeenProcess> processes;
  PodNames pods;
  // By PCI address.
  std::map<std::string, CardGauges> cards;
};

// One for each of the snapshot's GPUs.
std::vector<GpuUse> attribute_use(const node::NodeSnapshot& node, const UseFacts& facts);

}  // namespace rocport::cli
