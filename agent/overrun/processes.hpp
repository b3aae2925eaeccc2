#pragma once

#include <map>
#include <vector>

#include "agent/overrun/decision.hpp"

// The processes behind KFD's counts, and their ending.
namespace rocport::agent {

// KFD's entry for a pid can outlive its process, as while a child still has /dev/kfd open, and the pid can come round
// again meanwhile. So an entry speaks only for the process that it was first seen with.
class GpuProcesses {
 public:
  explicit GpuProcesses(HostPaths paths) : paths_(std::move(paths)) {}

  // Fails if KFD's pids are not those that we see.
  std::vector<ProcessUse> read();

  // Sends SIGKILL to every process of the container. False, with none sent, if it is not as it was sampled or the
  // sample has grown old. Its memory then counts no more, however long the driver takes to free it.
  bool end_container(const Overrun& overrun);

 private:
  struct Owner {
    ProcessIdentity process;
    std::optional<PodContainer> container;
  };

  Owner find_owner(pid_t pid) const;

  HostPaths paths_;
  std::map<pid_t, Owner> owners_;
};

}  // namespace rocport::agent
