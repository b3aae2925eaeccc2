#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "agent/pod_snapshot.hpp"
#include "agent/recorder/ledger_thread.hpp"
#include "core/host/health.hpp"
#include "kube/node_report.hpp"

// All that the agent knows at one moment. Scrapes and the API server are served from a copy, and wait for nothing.
namespace rocport::agent {

constexpr unsigned kGibShift = 30;

struct GpuState {
  // Its product_name is never empty.
  Gpu gpu;
  Health health;
  // What the plugin offers as shares; nothing for a whole GPU.
  std::optional<unsigned> shared_gib;
  unsigned usable_gib = 0;
  // By all compute processes, in containers or not.
  std::uint64_t used_bytes = 0;
};

// One container's hold on one GPU. Outside Kubernetes there is no pod, and `container` is the runtime's id.
struct Tenant : PodHolding {
  std::uint64_t used_bytes = 0;

  bool overruns() const { return share_gib != 0 && used_bytes > std::uint64_t{share_gib} << kGibShift; }
};

struct NodeState {
  // Vanished ones too.
  std::vector<GpuState> gpus;
  // The PCI addresses of the cards whose sensors are read, whether they can compute or not.
  std::vector<std::string> cards;
  std::vector<Tenant> tenants;
  LedgerStatus ledger;
};

// The kubelet's holdings, and the ledger's holders outside Kubernetes.
std::vector<Tenant> tenants_of(const PodSnapshot& pods, const std::vector<CurrentHolder>& holders);

kube::NodeReport report_of(const std::vector<GpuState>& gpus, const PodSnapshot& pods);

}  // namespace rocport::agent
