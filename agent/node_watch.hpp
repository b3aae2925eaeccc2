#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "agent/cluster/kubelet_watch.hpp"
#include "agent/cluster/node_publisher.hpp"
#include "agent/labels/card_info.hpp"
#include "agent/metrics/memory_use.hpp"
#include "cdi/spec.hpp"

namespace rocport::agent {

struct AgentOptions {
  std::string listen = "127.0.0.1:9487";
  std::string hook_path;
  std::string cdi_spec{cdi::kDefaultCdiSpec};
  std::string kubeconfig;
  std::string node_name;
  std::string kubelet_folder = kDefaultKubeletFolder;
  // Empty for Node Feature Discovery's standard folder, if that exists.
  std::string feature_file;
  bool firmware = false;
};

// Follows the hardware, the settings and the kubelet, and keeps all that depends on them up to date.
class NodeWatch {
 public:
  NodeWatch(const HostPaths& paths, const AgentOptions& options, node::Tasks& tasks);

  // Reads the GPUs and the settings again, and mends the CDI spec and the labels.
  void follow_hardware();

  // Asks the kubelet and KFD who uses what.
  NodeState follow_tenants();

  // Whether pods can book shares here.
  bool shares_gpus() const;

 private:
  using Clock = std::chrono::steady_clock;

  void read_valid_settings();
  void update_cdi_spec();
  void update_labels();
  void check_health();
  void report_overruns(const std::vector<Tenant>& tenants);

  const HostPaths paths_;
  const AgentOptions options_;
  node::Tasks& tasks_;
  CardInfoCache finder_;
  KubeletWatch kubelet_;
  MemoryUse memory_;
  LedgerThread ledger_;
  NodePublisher publisher_;
  HealthWatch health_;

  Inventory inventory_;
  // The last that were valid.
  std::optional<Settings> settings_;
  std::string why_no_gpus_;
  std::vector<GpuState> gpus_;
  // The last that the kubelet gave.
  std::optional<PodSnapshot> pods_;
  DesiredNodeMetadata desired_;
  std::map<std::string, Clock::time_point> reported_overruns_;
};

}  // namespace rocport::agent
