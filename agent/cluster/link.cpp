#include "agent/cluster/credentials.hpp"
#include "agent/cluster/event_poster.hpp"
#include "agent/cluster/node_publisher.hpp"
#include "agent/cluster/pod_directory.hpp"
#include "agent/cluster/report_keeper.hpp"
#include "agent/cluster/supply_watch.hpp"
#include "agent/cluster/usage_guard.hpp"
#include "agent/cluster_link.hpp"
#include "kube/kubelet/watch.hpp"
#include "kube/usage_access.hpp"
#include "node/daemon/service.hpp"

namespace rocport::agent {
namespace {

constexpr std::chrono::seconds kCredentialsInterval{30};
// An answer without the init containers would end their holdings, so a new directory gets this long to fill.
constexpr std::chrono::seconds kDirectoryWarmUp{3};

// An agent that has never been able to read the GPUs goes by those that the plugin has recorded. The ids of partitions
// cannot be told from that, so their pods are known by their holding files alone.
kube::GpuNames names_by_plugin_id(const node::NodeSnapshot& node) {
  kube::GpuNames names;
  for (const node::GpuStatus& each : node.gpus) names.try_emplace(each.gpu.plugin_id, each.gpu.name);
  if (!names.empty()) return names;
  const Numbering places = parse_numbering(read_attribute(numbering_path(HostPaths())).value_or(""));
  for (const Place& place : places) {
    if (std::ranges::count(places, place.pci_address, &Place::pci_address) != 1) continue;
    names[place.pci_address] = stable_name(place.pci_address, std::nullopt);
  }
  return names;
}

class KubernetesLink : public ClusterLink {
 public:
  KubernetesLink(const ClusterOptions& options, Tasks& tasks)
      : options_(options),
        usage_address_(kube::write_usage_address(
            {options.usage_namespace, options.usage_account, options.pod_name, options.port})),
        tasks_(tasks),
        kubelet_(options.kubelet_root),
        supply_watch_(options.node_name),
        reports_(std::chrono::seconds(options.heartbeat_seconds)),
        publisher_(options, tasks),
        events_(options, tasks) {}

  ~KubernetesLink() override {
    if (desired_.report.value_or("").empty()) return;
    desired_.report = reports_.farewell();
    publisher_.desire(desired_);
    publisher_.flush();
  }

  bool has_kubelet() override { return kubelet_.present(); }

  std::optional<KubeletAnswer> ask_kubelet(const node::NodeSnapshot& node) override {
    if (!kubelet_.present()) {
      const std::string trouble = kubelet_.why_out_of_reach();
      if (std::exchange(out_of_reach_, !trouble.empty()) || out_of_reach_) tasks_.report("kubelet", trouble);
      return std::nullopt;
    }
    const kube::GpuNames names = names_by_plugin_id(node);
    if (!names.empty() || directory_) follow_credentials();
    KubeletAnswer answer{.pods = directory_ ? directory_->pods() : PodsByUid()};
    kube::LivePods live;
    for (const auto& [uid, pod] : answer.pods) {
      if (!pod.ended) live[uid] = {pod.pod_namespace, pod.name};
    }
    const auto claiming = directory_ ? directory_->claiming_pods() : std::vector<kube::ClaimingPod>();
    std::optional<kube::Grants> granted;
    const bool answers = tasks_.attempt("kubelet", [&] { granted = kubelet_.ask(names, live, claiming); });
    supply_ = answers ? supply_watch_.look(node, kubelet_, names) : Supply{.kubelet_answers = false};
    tasks_.note_stall("checkpoint", kubelet_.has_stalled());
    if (!granted) return std::nullopt;
    for (auto& [uid, pod] : answer.pods) pod.needs_hook = kubelet_.is_served_by_cdi(uid);
    answer.assignments = std::move(granted->assignments);
    answer.claims = std::move(granted->claims);
    // Before 1.34 the kubelet lists the GPUs of a pod that has ended until it is deleted, or another pod needs them.
    std::erase_if(answer.assignments, [&](const Assignment& each) {
      const auto pod = answer.pods.find(each.holder.pod_uid);
      return pod != answer.pods.end() && pod->second.ended;
    });
    answer.time = read_clocks();
    answered_ms_ = answer.time.wall_ms;
    return answer;
  }

  Obstacles obstacles(const node::NodeSnapshot& node) override {
    return supply_ ? obstacles_of(node, *supply_) : Obstacles();
  }

  void publish(const NodeState& state, std::int64_t read_ms, const std::optional<Labels>& labels,
               const std::optional<std::vector<Assignment>>& pods) override {
    const node::NodeSnapshot& node = *state.node;
    desired_ = {.labels = labels, .usage_address = usage_address_, .has_gpus = !node.gpus.empty()};
    if (desired_.has_gpus) {
      desired_.condition = condition_of(node);
      if (pods && node.settings) desired_.report = reports_.text_for(state, *pods, std::min(read_ms, answered_ms_));
    } else if (labels) {
      desired_.condition = HealthCondition();
      desired_.report = "";
    }
    publisher_.desire(desired_);
    events_.show(findings_of(node, state.tenants));
  }

  void post(Notice notice) override { events_.post(std::move(notice)); }

  std::string refuse_reader(const std::function<std::string_view(const char* name)>& header) override {
    const std::string_view token = header(kube::kUsageTokenHeader);
    if (token.empty()) return "this needs a token; use `kubectl rocport usage`";
    if (!has_credentials(options_)) return "the agent has no credentials with which to check the token";
    // Anyone can send a token, and must not set the API server's load by that.
    const std::scoped_lock lock(review_mutex_);
    kube::ApiClient api(read_credentials(options_));
    return refuse_usage_reader(api, options_.node_name, token);
  }

 private:
  using Clock = std::chrono::steady_clock;

  // The publisher reads the same credentials, and tells of any trouble with them.
  void follow_credentials() {
    if (Clock::now() < credentials_due_ || !has_credentials(options_)) return;
    try {
      const kube::ApiAccess access = read_credentials(options_);
      credentials_due_ = Clock::now() + kCredentialsInterval;
      if (directory_ && access == access_) return;
      access_ = access;
      supply_watch_.use_credentials(access);
      directory_.emplace(access, options_.node_name);
      directory_->wait_for_sync(kDirectoryWarmUp);
    } catch (const Error&) {
      return;
    }
  }

  const ClusterOptions options_;
  const std::string usage_address_;
  Tasks& tasks_;
  kube::KubeletWatch kubelet_;
  std::int64_t answered_ms_ = 0;
  SupplyWatch supply_watch_;
  std::optional<Supply> supply_;
  ReportKeeper reports_;
  DesiredNode desired_;
  bool out_of_reach_ = false;
  kube::ApiAccess access_;
  Clock::time_point credentials_due_;
  std::optional<PodDirectory> directory_;
  std::mutex review_mutex_;
  NodePublisher publisher_;
  EventPoster events_;
};

}  // namespace

std::shared_ptr<LoginHelper> start_login(const ClusterOptions& options) {
  return std::make_shared<LoginHelper>(node::kubeconfig_path(options.kubeconfig), node::confine_helper);
}

std::unique_ptr<ClusterLink> link_to_cluster(const ClusterOptions& options, Tasks& tasks) {
  return std::make_unique<KubernetesLink>(options, tasks);
}

}  // namespace rocport::agent
