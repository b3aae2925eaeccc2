#include "plugin/survey.hpp"

#include <algorithm>
#include <utility>

#include "core/sys/error.hpp"
#include "core/sys/output.hpp"
#include "node/shares.hpp"

namespace rocport::plugin {

namespace {

// With a short pulse a reset counts as lasting sooner.
constexpr int kPulsesOfLastingReset = 4;

// The driver refuses to tell the mode during a reset, which must not move the GPU to another resource.
void keep_unreadable_modes(Inventory& inventory, const Inventory& before) {
  for (Gpu& gpu : inventory.gpus) {
    const auto old = std::ranges::find(before.gpus, gpu.name, &Gpu::name);
    if (old == before.gpus.end() || old->device_id != gpu.device_id) continue;
    if (gpu.compute_partition.empty()) gpu.compute_partition = old->compute_partition;
    if (gpu.memory_partition.empty()) gpu.memory_partition = old->memory_partition;
  }
}

}  // namespace

Survey::Survey(const PluginOptions& options)
    : options_(options), health_(options.paths, std::min(kLastingReset, kPulsesOfLastingReset * options.pulse)) {}

void Survey::note(const std::string& state) {
  if (notes_.insert(state).second && !earlier_notes_.contains(state)) log_line(state);
}

void Survey::read_gpus() {
  try {
    Inventory inventory = read_inventory(options_.paths);
    require_none_hidden(inventory);
    keep_unreadable_modes(inventory, inventory_);
    inventory_ = std::move(inventory);
    if (inventory_.gpus.empty()) note("waiting for a GPU: " + why_no_gpus(inventory_));
  } catch (const Error& error) {
    note(fmt::format("{}; trying again", error.what()));
  }
}

void Survey::reload_settings() {
  try {
    Settings settings = read_settings(options_.paths.settings);
    for (const Gpu& gpu : inventory_.gpus) pool_of(settings, gpu);
    settings_ = std::move(settings);
  } catch (const Error& error) {
    if (!started_) throw;
    note(fmt::format("{}; the earlier settings stay in force", error.what()));
  }
}

void Survey::note_what_is_left_out() {
  if (inventory_.gpus.empty()) return;
  for (const UnavailableGpu& absent : inventory_.unavailable) {
    if (!faults_.contains(absent.name)) note(fmt::format("{} is not offered: {}", absent.name, absent.reason));
  }
  for (const Pool& pool : settings_.pools) {
    try {
      if (pool.shared_by_memory) select_gpus(pool.gpus, inventory_);
    } catch (const Error& error) {
      note(fmt::format("a [[pool]] of {}: {}", options_.paths.settings, error.what()));
    }
  }
  for (const Gpu& gpu : inventory_.gpus) {
    if (node::shared_gib(settings_, inventory_, gpu) != 0U) continue;
    note(fmt::format("{} is not offered: it is shared, and its {} GiB less the reserve leave nothing", gpu.name,
                     node::usable_gib(inventory_, gpu)));
  }
}

void Survey::log_health(const std::vector<WatchedGpu>& gpus) {
  std::map<std::string, std::string> before = std::exchange(faults_, {});
  for (const auto& [gpu, health] : gpus) {
    if (!health.healthy()) faults_[gpu.name] = health.reason;
    if (before[gpu.name] == health.reason) continue;
    if (health.healthy()) {
      log_event("{} is healthy again (before: {})", gpu.name, before[gpu.name]);
    } else {
      log_event("{} is unhealthy: {}", gpu.name, health.reason);
    }
  }
}

bool Survey::install_spec() {
  if (options_.handover != Handover::cdi || inventory_.gpus.empty()) return true;
  try {
    if (cdi::install_cdi_spec(options_.cdi_spec, cdi::cdi_spec_text(inventory_, settings_, options_.hook_path))) {
      log_event("wrote the CDI spec {}", options_.cdi_spec);
    }
    return true;
  } catch (const Error& error) {
    note(fmt::format("offering nothing without a CDI spec: {}", error.what()));
    return false;
  }
}

Resources Survey::take() {
  earlier_notes_ = std::exchange(notes_, {});
  read_gpus();
  reload_settings();
  Resources resources;
  try {
    const std::vector<WatchedGpu>& gpus = health_.check(inventory_);
    log_health(gpus);
    note_what_is_left_out();
    resources = offer_resources(gpus, inventory_, settings_, options_.naming);
  } catch (const Error& error) {
    if (!started_) throw;
    note(fmt::format("offering nothing: {}", error.what()));
  }
  started_ = true;
  return install_spec() ? resources : Resources();
}

}  // namespace rocport::plugin
