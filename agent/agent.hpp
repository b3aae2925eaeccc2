#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "agent/cluster_link.hpp"
#include "agent/labels/card_info.hpp"
#include "agent/metrics/memory_use.hpp"
#include "cdi/spec.hpp"
#include "cdi/writer.hpp"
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

// Keeps all that depends on the node's snapshots and assignments up to date.
class Agent {
 public:
  // `cluster` may be null.
  Agent(const HostPaths& paths, const AgentOptions& options, Tasks& tasks, std::unique_ptr<ClusterLink> cluster);

  // Takes a snapshot, and mends the CDI spec and the labels.
  void follow_hardware();
  // Asks the kubelet, the ledger and KFD who uses what.
  NodeState follow_tenants();
  // Whether pods can book shares here.
  bool shares_gpus() const;

 private:
  using Clock = std::chrono::steady_clock;

  void update_labels();
  void report_overruns(const std::vector<Tenant>& tenants);

  const std::string feature_file_;
  Tasks& tasks_;
  node::NodeMonitor monitor_;
  cdi::SpecKeeper spec_;
  CardInfoCache card_info_;
  MemoryUse memory_;
  LedgerThread ledger_;
  std::unique_ptr<ClusterLink> cluster_;
  std::shared_ptr<const node::NodeSnapshot> node_ = std::make_shared<node::NodeSnapshot>();
  std::optional<Labels> labels_;
  // The last that the kubelet gave.
  std::optional<std::vector<Assignment>> pods_;
  std::map<std::string, Clock::time_point> reported_overruns_;
};

}  // namespace rocport::agent
