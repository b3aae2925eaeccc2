#include "agent/agent.hpp"

#include <algorithm>
#include <set>

#include "agent/labels/product.hpp"
#include "agent/tenants.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {
namespace {

constexpr const char* kStandardFeatureFile = "/etc/kubernetes/node-feature-discovery/features.d/rocport";
// Events expire after an hour, so a trouble that lasts is told again.
constexpr std::chrono::minutes kWarningRepeat{10};
// Five errands that begin to hang at once still leave the kubelet's answers less than five seconds apart.
constexpr std::chrono::milliseconds kErrandPatience{700};

void write_feature_file(const std::string& named_file, const Labels& labels) {
  const std::string file = named_file.empty() ? kStandardFeatureFile : named_file;
  if (named_file.empty() && !status_of(parent_of(file))) return;
  const std::string text = feature_file_text(labels);
  if (read_file_if_present(file, kMiB) == text) return;
  make_directories(parent_of(file));
  write_atomically(file, text, {.keep_attributes = false, .durable = false});
  log_event("wrote {} labels to {}", labels.size(), file);
}

}  // namespace

Agent::Agent(const HostPaths& paths, const AgentOptions& options, Tasks& tasks, ClusterLink* cluster)
    : feature_file_(options.feature_file),
      tasks_(tasks),
      cluster_(cluster),
      tools_(new Tools{node::NodeMonitor(paths, [paths](const Gpu& gpu) { return find_model(paths, gpu); }),
                       {paths, options.cdi_spec, options.hook_path},
                       {paths, options.firmware},
                       MemoryUse(paths)}),
      activity_(paths),
      ledger_(paths, options.node_name),
      guard_(paths, tasks) {}

template <typename Result>
std::optional<Result> Agent::run(const std::string& task, Errand<Result>& errand, const std::function<Result()>& work) {
  std::optional<Result> result;
  try {
    result = errand.run(work, patience_);
    if (result) tasks_.report(task, "");
  } catch (const std::exception& error) {
    tasks_.report(task, error.what());
  }
  tasks_.note_stall(task, errand.has_stalled());
  return result;
}

void Agent::follow_hardware() {
  const bool late = health_.is_outstanding();
  const auto fresh = run("health", health_, {[tools = tools_] { return tools->monitor.refresh(); }});
  if (fresh && (*fresh)->gpus.size() != node_->gpus.size()) log_event("watching {} GPUs", (*fresh)->gpus.size());
  node_ = fresh.value_or(node_);
  node_is_current_ = fresh && !late;
  tasks_.report("settings", node_->settings_trouble);
  // What cannot be read is no reason to withdraw anything.
  const bool known = tasks_.report("inventory", node_->inventory_trouble) && fresh;
  if (cluster_ != nullptr && cluster_->has_kubelet()) ledger_.expect_kubelet();
  ledger_.set_gpus(known ? std::optional(usage::billed_gpus(*node_)) : std::nullopt);
  if (!known) return;
  read_ms_ = read_clocks().wall_ms;
  if (node_->settings) {
    run("cdi", spec_, {[tools = tools_, node = node_] {
          tools->spec.keep(node->inventory, node->settings.value_or(Settings()));
          return true;
        }});
  }
  const auto labels = run("labels", labelling_, {[tools = tools_, node = node_] {
                            const std::vector<Gpu>& gpus = node->inventory.gpus;
                            const Settings settings = node->settings.value_or(Settings());
                            return node_labels(gpus, tools->card_info.find(gpus, settings.rocm_prefixes), node->gpus);
                          }});
  if (!labels) return;
  labels_ = labels;
  run("feature_file", featuring_, {[file = feature_file_, written = *labels] {
        write_feature_file(file, written);
        return true;
      }});
}

NodeState Agent::follow_tenants() {
  const Clock::time_point began = Clock::now();
  auto fresh = cluster_ != nullptr ? cluster_->ask_kubelet(*node_) : std::nullopt;
  const bool answered = fresh.has_value();
  if (fresh) {
    pods_ = fresh->assignments;
    pod_facts_ = fresh->pods;
    claims_ = fresh->claims;
    ledger_.report_pods(std::move(*fresh));
  }
  NodeState state{node_, ledger_.status()};
  tasks_.note_stall("ledger", state.ledger.stalled);
  state.claims = claims_;
  state.tenants = tenants_of(pods_.value_or(std::vector<Assignment>()), claims_, state.ledger.intervals);
  if (cluster_ != nullptr) {
    state.obstacles = cluster_->obstacles(*node_);
    cluster_->publish(state, read_ms_, labels_, pods_);
  }
  std::set<std::string> held;
  for (const Tenant& tenant : state.tenants) held.insert(tenant.gpu);
  stop_overruns(state, began, answered);
  ledger_.set_busy(activity_.sample(*node_, held));
  // A result that comes late is of other tenants.
  const bool late = processes_.is_outstanding();
  auto measured = run("processes", processes_, {[tools = tools_, state]() mutable {
                        tools->memory.add_to(state);
                        judge_joint_use(state);
                        return state;
                      }});
  if (measured && !late) state = std::move(*measured);
  state.overrun_stops = guard_.stops();
  warn_of(state);
  patience_ = kErrandPatience;
  return state;
}

bool Agent::shares_gpus() const {
  return pods_ && std::ranges::any_of(node_->gpus, &node::GpuStatus::is_shared);
}

void Agent::stop_overruns(const NodeState& state, Clock::time_point began, bool answered) {
  OverrunGuard::Round round{node_, entitlements_of(state.tenants, pod_facts_), began};
  if (!node_is_current_) round.doubt = "the GPUs were not read in time";
  if (!answered) round.doubt = "the kubelet does not answer";
  for (Notice& stop : guard_.look(std::move(round))) tell(std::move(stop));
}

void Agent::warn_of(const NodeState& state) {
  std::erase_if(warned_, [&](const auto& each) { return Clock::now() - each.second >= kWarningRepeat; });
  for (const Tenant& tenant : state.tenants) {
    if (!tenant.overruns()) continue;
    warn({tenant.holder, "rocport-overrun-", "GpuMemoryOverrun",
          fmt::format("{} uses {:.2f} GiB of {} but booked {} GiB; raise its amd.com/gpu-mem",
                      container_text(tenant.holder), static_cast<double>(tenant.used_bytes) / (1U << kGibShift),
                      tenant.gpu, tenant.portion.amount)});
  }
  for (const usage::UsageInterval& interval : state.ledger.intervals) {
    if (interval.phases.back().usable) continue;
    const Holder& holder = interval.assignment.holder;
    warn({holder, "rocport-unusable-", "GpuUnusable",
          fmt::format("{} holds {} but cannot use it, and is not billed meanwhile: {}", container_text(holder),
                      interval.gpu.name,
                      interval.is_denied() ? "it started without the GPU; turn on CDI in the node's container engine"
                                           : "the GPU has vanished from the node")});
  }
}

void Agent::warn(Notice warning) {
  const Holder& holder = warning.holder;
  const std::string key =
      fmt::format("{}/{}/{}/{}", warning.reason, holder.qualified_pod(), holder.pod_uid, holder.container);
  if (warned_.emplace(key, Clock::now()).second) tell(std::move(warning));
}

void Agent::tell(Notice warning) {
  log_line(warning.message);
  if (cluster_ != nullptr && !warning.holder.pod.empty()) cluster_->post(std::move(warning));
}

}  // namespace rocport::agent
