#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "agent/node_state.hpp"
#include "agent/overrun/pod_container.hpp"
#include "agent/recorder/pod_facts.hpp"
#include "core/holdings/process_identity.hpp"
#include "core/host/kfd_processes.hpp"

// Which containers have stayed above their shares for long enough, beyond doubt. It touches no file and no clock.
namespace rocport::agent {

using SampleTime = std::chrono::steady_clock::time_point;

// From the start of one sample to the end of the next. In a longer time the container may have been within its share.
constexpr std::chrono::seconds kLongestSampleGap{3};

struct ProcessUse : VramUse {
  ProcessIdentity process;
  // Nothing unless it is certain.
  std::optional<PodContainer> container;
};

// One run of a container, above its share of a GPU whose pool stops overruns.
struct Overrun {
  Holder holder;
  PodContainer container;
  std::string gpu;
  std::string pci_address;
  unsigned kfd_gpu_id = 0;
  unsigned share_gib = 0;
  std::chrono::seconds grace{};
  std::uint64_t used_bytes = 0;
  // Those that hold the memory.
  std::vector<ProcessIdentity> processes;
  // Why the reading is not to be acted on; empty if it is.
  std::string doubt;
  // Every sample from the end of one to the start of the latest has shown it, beyond doubt.
  SampleTime since;
  SampleTime seen;

  bool is_due() const { return doubt.empty() && seen - since >= grace; }
};

// What each container may use. That is more than it is booked with if it is an init container, whose memory the kubelet
// also gives to the containers after it.
std::vector<Assignment> entitlements_of(const std::vector<Tenant>& tenants, const PodsByUid& pods);

// Those of one sample, with no times. Each container is judged by its own use, also where several have one share.
std::vector<Overrun> find_overruns(const node::NodeSnapshot& node, const std::vector<Assignment>& entitlements,
                                   const std::vector<ProcessUse>& uses);

// The same container on the same GPU in the sample before; null if it was within its share.
const Overrun* earlier_of(const Overrun& overrun, const std::vector<Overrun>& earlier);

// `found` with its times. A grace goes on only if nothing has changed or been in doubt since the sample before.
std::vector<Overrun> time_overruns(std::vector<Overrun> found, const std::vector<Overrun>& earlier, SampleTime began,
                                   SampleTime ended);

}  // namespace rocport::agent
