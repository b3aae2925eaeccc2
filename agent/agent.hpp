#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/cluster_link.hpp"
#include "agent/labels/card_info.hpp"
#include "agent/metrics/memory_use.hpp"
#include "agent/overrun/guard.hpp"
#include "cdi/spec.hpp"
#include "cdi/writer.hpp"
#include "core/sys/errand.hpp"
#include "node/monitor.hpp"

namespace rocport::agent {

struct AgentOptions : ClusterOptions {
  std::string listen = "127.0.0.1:9487";
  std::string hook_path;
  std::string cdi_spec{cdi::kDefaultCdiSpec};
  // Empty for Node Feature Discovery's standard folder, if that exists.
  std::string feature_file;
  bool firmware = false;
};

// Keeps all that depends on the node's snapshots and assignments up to date. Whatever reads the hardware or the host's
// ROCm is an errand, so that a file that hangs stops one task and never the billing.
class Agent {
 public:
  // `cluster` may be null.
  Agent(const HostPaths& paths, const AgentOptions& options, Tasks& tasks, ClusterLink* cluster);

  // Takes a snapshot, and mends the CDI spec and the labels.
  void follow_hardware();
  // Asks the kubelet, the ledger and KFD who uses what.
  NodeState follow_tenants();
  // Whether pods can book shares here.
  bool shares_gpus() const;

 private:
  using Clock = std::chrono::steady_clock;

  // Errands may outlive us. Each uses one member.
  struct Tools {
    node::NodeMonitor monitor;
    cdi::SpecKeeper spec;
    CardInfoCache card_info;
    MemoryUse memory;
  };

  template <typename Result>
  std::optional<Result> run(const std::string& task, Errand<Result>& errand, const std::function<Result()>& work);
  void stop_overruns(const NodeState& state, Clock::time_point began, bool answered);
  void warn_of(const NodeState& state);
  // Not again while the same trouble lasts.
  void warn(Notice warning);
  void tell(Notice warning);

  const std::string feature_file_;
  Tasks& tasks_;
  ClusterLink* cluster_;
  std::shared_ptr<Tools> tools_;
  Errand<std::shared_ptr<const node::NodeSnapshot>> health_;
  Errand<bool> spec_;
  Errand<Labels> labelling_;
  Errand<bool> featuring_;
  Errand<NodeState> processes_;
  // Longer at first, since a daemon that is ready should have done its work once.
  std::chrono::milliseconds patience_{3000};
  ActivitySampler activity_;
  LedgerThread ledger_;
  OverrunGuard guard_;
  std::shared_ptr<const node::NodeSnapshot> node_ = std::make_shared<node::NodeSnapshot>();
  // Whether the last attempt at a snapshot gave one in time.
  bool node_is_current_ = false;
  // When the GPUs were last read, in milliseconds since 1970.
  std::int64_t read_ms_ = 0;
  std::optional<Labels> labels_;
  // The last that the kubelet gave.
  std::optional<std::vector<Assignment>> pods_;
  PodsByUid pod_facts_;
  std::vector<ClaimedPart> claims_;
  std::map<std::string, Clock::time_point> warned_;
};

}  // namespace rocport::agent
