#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/node_state.hpp"
#include "node/process_place.hpp"

// Whose memory it is that KFD counts for each process.
namespace rocport::agent {

// The one tenant of `gpu` that the process belongs to; null if there is none, or no telling which.
Tenant* tenant_of(std::vector<Tenant>& tenants, std::string_view gpu, const node::ProcessPlace& place);

class MemoryUse {
 public:
  explicit MemoryUse(HostPaths paths) : paths_(std::move(paths)) {}

  // Adds to the used_bytes of each GPU and tenant.
  void add_to(NodeState& state);

 private:
  HostPaths paths_;
  std::map<pid_t, node::ProcessPlace> places_;
};

}  // namespace rocport::agent
