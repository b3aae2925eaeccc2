#include "agent/node_watch.hpp"

#include <algorithm>
#include <set>

#include "cdi/generate.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "node/shares.hpp"

namespace rocport::agent {
namespace {

constexpr const char* kStandardFeatureFile = "/etc/kubernetes/node-feature-discovery/features.d/rocport";
// Events expire after an hour, so an overrun that lasts is told again.
constexpr std::chrono::minutes kOverrunRepeat{10};

// A machine whose GPUs are all hidden from us must not be taken for one that has none.
Inventory read_visible_inventory(const HostPaths& paths) {
  Inventory inventory = read_inventory(paths);
  if (inventory.gpus.empty()) require_none_hidden(inventory);
  return inventory;
}

std::vector<std::string> cards_of(const Inventory& inventory) {
  std::set<std::string> cards;
  for (const Gpu& gpu : inventory.gpus) cards.insert(gpu.pci_address);
  for (const UnavailableGpu& card : inventory.unavailable) {
    if (!card.pci_address.empty() && !card.passed_through) cards.insert(card.pci_address);
  }
  return {cards.begin(), cards.end()};
}

void log_changes(const std::vector<GpuState>& before, const std::vector<GpuState>& after) {
  if (before.size() != after.size()) log_event("watching {} GPUs", after.size());
  for (const GpuState& now : after) {
    const auto old = std::ranges::find(before, now.gpu.name, [](const GpuState& each) { return each.gpu.name; });
    if (now.health.fault == (old != before.end() ? old->health.fault : Fault::none)) continue;
    log_event("{} is {}{}", now.gpu.name, now.health.healthy() ? "healthy again" : "unhealthy: ", now.health.reason);
  }
}

}  // namespace

NodeWatch::NodeWatch(const HostPaths& paths, const AgentOptions& options, node::Tasks& tasks)
    : paths_(paths),
      options_(options),
      tasks_(tasks),
      finder_(paths, options.firmware),
      kubelet_(options.kubelet_folder),
      memory_(paths),
      ledger_(paths),
      publisher_(options.kubeconfig, options.node_name, tasks),
      health_(paths) {}

void NodeWatch::follow_hardware() {
  // What cannot be read is no reason to withdraw anything.
  if (!tasks_.attempt("inventory", [&] { inventory_ = read_visible_inventory(paths_); })) return;
  if (tasks_.attempt("settings", [&] { read_valid_settings(); })) tasks_.attempt("cdi", [&] { update_cdi_spec(); });
  tasks_.attempt("labels", [&] { update_labels(); });
  tasks_.attempt("health", [&] { check_health(); });
}

void NodeWatch::read_valid_settings() {
  Settings settings = read_settings(paths_.settings);
  for (const Gpu& gpu : inventory_.gpus) pool_of(settings, gpu);
  settings_ = std::move(settings);
}

void NodeWatch::update_cdi_spec() {
  const cdi::WantedSpec wanted = cdi::wanted_cdi_spec(paths_, options_.hook_path);
  if (wanted.text && cdi::install_cdi_spec(options_.cdi_spec, *wanted.text)) log_event("wrote {}", options_.cdi_spec);
  if (!wanted.text) cdi::apply_cdi_spec(options_.cdi_spec, wanted);
  if (wanted.why_none != std::exchange(why_no_gpus_, wanted.why_none) && !wanted.text) {
    log_event("waiting for a GPU: {}", wanted.why_none);
  }
}

void NodeWatch::update_labels() {
  const NodeFacts facts = finder_.find(inventory_.gpus, settings_.value_or(Settings()).rocm_prefixes);
  desired_.labels = node_labels(inventory_.gpus, facts);
  for (Gpu& gpu : inventory_.gpus) gpu.product_name = facts.cards.at(gpu.pci_address).product;

  const std::string file = options_.feature_file.empty() ? kStandardFeatureFile : options_.feature_file;
  if (options_.feature_file.empty() && !status_of(parent_of(file))) return;
  const std::string text = feature_file_text(*desired_.labels);
  if (read_file_if_present(file, kMiB) == text) return;
  make_directories(parent_of(file));
  write_atomically(file, text, {.keep_attributes = false, .durable = false});
  log_event("wrote {} labels to {}", desired_.labels->size(), file);
}

void NodeWatch::check_health() {
  const Settings settings = settings_.value_or(Settings());
  std::vector<GpuState> gpus;
  // With the indices that the plugin goes by, so that all agree on each GPU's pool.
  Inventory present = inventory_;
  present.gpus.clear();
  for (const auto& [gpu, health] : health_.check(inventory_)) {
    gpus.push_back({gpu, health, node::shared_gib(settings, inventory_, gpu), node::usable_gib(inventory_, gpu)});
    if (health.fault != Fault::vanished) present.gpus.push_back(gpu);
  }
  log_changes(gpus_, gpus);
  gpus_ = std::move(gpus);
  ledger_.set_gpus(present, settings);
}

NodeState NodeWatch::follow_tenants() {
  std::optional<PodSnapshot> fresh;
  if (kubelet_.present()) tasks_.attempt("kubelet", [&] { fresh = kubelet_.ask(gpus_); });
  if (fresh) {
    ledger_.report_pods(*fresh);
    pods_ = std::move(fresh);
  }
  if (gpus_.empty() && desired_.labels) {
    desired_.report = "";
  } else if (pods_ && settings_) {
    desired_.report = kube::write_node_report(report_of(gpus_, *pods_));
  }
  publisher_.desire(desired_);

  NodeState state{.gpus = gpus_, .cards = cards_of(inventory_), .ledger = ledger_.status()};
  state.tenants = tenants_of(pods_.value_or(PodSnapshot()), state.ledger.holders);
  tasks_.attempt("processes", [&] { memory_.add_to(state); });
  report_overruns(state.tenants);
  return state;
}

bool NodeWatch::shares_gpus() const {
  return pods_ && std::ranges::any_of(gpus_, [](const GpuState& gpu) { return gpu.shared_gib.has_value(); });
}

void NodeWatch::report_overruns(const std::vector<Tenant>& tenants) {
  const Clock::time_point now = Clock::now();
  std::erase_if(reported_overruns_, [&](const auto& each) { return now - each.second >= kOverrunRepeat; });
  for (const Tenant& tenant : tenants) {
    if (!tenant.overruns()) continue;
    const std::string key =
        fmt::format("{}/{}/{}/{}", tenant.pod_namespace, tenant.pod, tenant.pod_uid, tenant.container);
    if (!reported_overruns_.emplace(key, now).second) continue;
    log_line(overrun_message(tenant));
    publisher_.report_overrun(tenant);
  }
}

}  // namespace rocport::agent
