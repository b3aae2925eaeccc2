#include "agent/agent.hpp"

#include <algorithm>
#include <set>

#include "agent/labels/product.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {
namespace {

constexpr const char* kStandardFeatureFile = "/etc/kubernetes/node-feature-discovery/features.d/rocport";
// Events expire after an hour, so an overrun that lasts is told again.
constexpr std::chrono::minutes kOverrunRepeat{10};

// The kubelet's assignments, and the ledger's outside Kubernetes.
std::vector<Tenant> tenants_of(const std::vector<Assignment>& pods,
                               const std::vector<usage::UsageInterval>& intervals) {
  std::vector<Tenant> tenants;
  tenants.reserve(pods.size());
  for (const Assignment& pod : pods) tenants.push_back({pod});
  std::set<std::pair<std::string, std::string>> seen;
  for (const usage::UsageInterval& interval : intervals) {
    const Assignment& assignment = interval.assignment;
    if (!interval.kubernetes && seen.emplace(assignment.holder.container, assignment.gpu).second) {
      tenants.push_back({assignment});
    }
  }
  return tenants;
}

}  // namespace

Agent::Agent(const HostPaths& paths, const AgentOptions& options, Tasks& tasks, std::unique_ptr<ClusterLink> cluster)
    : feature_file_(options.feature_file),
      tasks_(tasks),
      monitor_(paths, [paths](const Gpu& gpu) { return find_model(paths, gpu); }),
      spec_(paths, options.cdi_spec, options.hook_path),
      card_info_(paths, options.firmware),
      memory_(paths),
      ledger_(paths),
      cluster_(std::move(cluster)) {}

void Agent::follow_hardware() {
  const std::size_t before = node_->gpus.size();
  tasks_.attempt("health", [&] { node_ = monitor_.refresh(); });
  if (node_->gpus.size() != before) log_event("watching {} GPUs", node_->gpus.size());
  tasks_.report("settings", node_->settings_trouble);
  // What cannot be read is no reason to withdraw anything.
  if (!tasks_.report("inventory", node_->inventory_trouble)) return;
  if (node_->settings) tasks_.attempt("cdi", [&] { spec_.keep(node_->inventory, *node_->settings); });
  tasks_.attempt("labels", [&] { update_labels(); });
  ledger_.set_gpus(usage::billed_gpus(*node_));
}

void Agent::update_labels() {
  const std::vector<Gpu>& gpus = node_->inventory.gpus;
  labels_ = node_labels(gpus, card_info_.find(gpus, node_->settings.value_or(Settings()).rocm_prefixes));
  const std::string file = feature_file_.empty() ? kStandardFeatureFile : feature_file_;
  if (feature_file_.empty() && !status_of(parent_of(file))) return;
  const std::string text = feature_file_text(*labels_);
  if (read_file_if_present(file, kMiB) == text) return;
  make_directories(parent_of(file));
  write_atomically(file, text, {.keep_attributes = false, .durable = false});
  log_event("wrote {} labels to {}", labels_->size(), file);
}

NodeState Agent::follow_tenants() {
  if (auto fresh = cluster_ ? cluster_->ask_kubelet(*node_) : std::nullopt) {
    ledger_.report_pods(*fresh);
    pods_ = std::move(fresh);
  }
  if (cluster_) cluster_->publish(*node_, labels_, pods_);
  NodeState state{node_, ledger_.status()};
  state.tenants = tenants_of(pods_.value_or(std::vector<Assignment>()), state.ledger.intervals);
  tasks_.attempt("processes", [&] { memory_.add_to(state); });
  report_overruns(state.tenants);
  return state;
}

bool Agent::shares_gpus() const {
  return pods_ && std::ranges::any_of(node_->gpus, &node::GpuStatus::is_shared);
}

void Agent::report_overruns(const std::vector<Tenant>& tenants) {
  const Clock::time_point now = Clock::now();
  std::erase_if(reported_overruns_, [&](const auto& each) { return now - each.second >= kOverrunRepeat; });
  for (const Tenant& tenant : tenants) {
    if (!tenant.overruns()) continue;
    const Holder& holder = tenant.holder;
    if (!reported_overruns_
             .emplace(fmt::format("{}/{}/{}", holder.qualified_pod(), holder.pod_uid, holder.container), now)
             .second) {
      continue;
    }
    const std::string message =
        fmt::format("container {} of pod {} uses {:.2f} GiB of {} but booked {} GiB; raise its amd.com/gpu-mem",
                    holder.container, holder.qualified_pod(),
                    static_cast<double>(tenant.used_bytes) / (1U << kGibShift), tenant.gpu, tenant.portion.amount);
    log_line(message);
    if (cluster_) cluster_->report_overrun(holder, message);
  }
}

}  // namespace rocport::agent
