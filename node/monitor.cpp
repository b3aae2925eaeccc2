#include "node/monitor.hpp"

#include <algorithm>

#include "core/holdings/node_records.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::node {
namespace {

void log_health(const std::vector<GpuStatus>& earlier, const std::vector<GpuStatus>& gpus) {
  for (const GpuStatus& now : gpus) {
    const auto old =
        std::ranges::find_if(earlier, [&](const GpuStatus& each) { return each.gpu.name == now.gpu.name; });
    const std::string before = old != earlier.end() ? old->health.reason : "";
    if (before == now.health.reason) continue;
    if (now.health.healthy()) {
      log_event("{} is healthy again (before: {})", now.gpu.name, before);
    } else {
      log_event("{} is unhealthy: {}", now.gpu.name, now.health.reason);
    }
  }
}

std::set<std::string> what_is_left_out(const NodeSnapshot& node, const HostPaths& paths) {
  if (node.inventory.gpus.empty()) return {"waiting for a GPU: " + why_no_gpus(node.inventory)};
  std::set<std::string> notes;
  for (const UnavailableGpu& absent : node.inventory.unavailable) {
    if (std::ranges::none_of(node.gpus, [&](const GpuStatus& each) { return each.gpu.name == absent.name; })) {
      notes.insert(fmt::format("{} is not offered: {}", absent.name, absent.reason));
    }
  }
  const Settings settings = node.settings.value_or(Settings());
  for (const Pool& pool : settings.pools) {
    try {
      if (pool.policy.sharing != Sharing::none) select_gpus(pool.gpus, node.inventory);
    } catch (const Error& error) {
      notes.insert(fmt::format("a [[pool]] of {}: {}", paths.settings, error.what()));
    }
  }
  for (const GpuStatus& each : node.gpus) {
    if (!each.is_shared() || each.capacity.offered_gib != 0) continue;
    notes.insert(fmt::format("{} is not offered: it is shared, and its {} GiB less the reserve leave nothing",
                             each.gpu.name, each.capacity.usable_gib));
  }
  return notes;
}

}  // namespace

NodeSnapshot NodeMonitor::judge(Inventory inventory, Checks checks) {
  record_numbering(paths_, inventory);
  cards_.complete(inventory);
  std::set<std::string> cards;
  for (const Gpu& gpu : inventory.gpus) cards.insert(gpu.pci_address);
  const auto health = checks == Checks::health ? health_.check(cards) : std::map<std::string, Health>();
  std::string trouble;
  try {
    NodeSnapshot node = judge_node(inventory, read_settings(paths_.settings), health, last_->gpus);
    if (node.settings_trouble.empty()) return node;
    trouble = node.settings_trouble;
  } catch (const Error& error) {
    trouble = error.what();
  }
  NodeSnapshot node = judge_node(std::move(inventory), last_->settings, health, last_->gpus);
  node.settings_trouble = trouble;
  return node;
}

NodeSnapshot NodeMonitor::look_once(Checks checks) {
  return judge(read_inventory(paths_), checks);
}

std::shared_ptr<const NodeSnapshot> NodeMonitor::refresh() {
  Inventory inventory;
  std::string trouble;
  try {
    inventory = read_inventory(paths_, Detail::full, kUsualPatience, last_->inventory.numbering);
    require_none_hidden(inventory);
  } catch (const Error& error) {
    trouble = error.what();
    inventory = last_->inventory;
    inventory.renews_numbering = false;
  }
  NodeSnapshot node = judge(std::move(inventory), Checks::health);
  node.inventory_trouble = trouble;
  log_health(last_->gpus, node.gpus);
  if (trouble.empty()) {
    const std::set<std::string> earlier = std::exchange(notes_, what_is_left_out(node, paths_));
    for (const std::string& note : notes_) {
      if (!earlier.contains(note)) log_line(note);
    }
  }
  return last_ = std::make_shared<const NodeSnapshot>(std::move(node));
}

}  // namespace rocport::node
