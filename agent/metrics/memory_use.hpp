#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node_state.hpp"

// Whose memory it is that KFD counts for each process.
namespace rocport::agent {

// What /proc tells of where a process runs. Its own variables and name count for nothing, as it can set them.
struct ProcessPlace {
  std::string cgroups;
  // Those of its mount sources that name a pod's container, one a line.
  std::string mounts;
};

// Empty for a process that has ended.
ProcessPlace read_place(const HostPaths& paths, pid_t pid);

// The one tenant of `gpu` that the process belongs to; null if there is none, or no telling which.
Tenant* tenant_of(std::vector<Tenant>& tenants, std::string_view gpu, const ProcessPlace& place);

class MemoryUse {
 public:
  explicit MemoryUse(HostPaths paths) : paths_(std::move(paths)) {}

  // Adds to the used_bytes of each GPU and tenant.
  void add_to(NodeState& state);

 private:
  HostPaths paths_;
  std::map<pid_t, ProcessPlace> places_;
};

}  // namespace rocport::agent
