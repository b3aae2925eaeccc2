#include "node/monitor.hpp"

#include <algorithm>

#include "core/holdings/card_change.hpp"
#include "core/holdings/node_records.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::node {
namespace {

void log_health(const NodeSnapshot& earlier, const std::vector<GpuStatus>& gpus) {
  for (const GpuStatus& now : gpus) {
    const GpuStatus* old = earlier.find(now.gpu.name);
    const std::string before = old != nullptr ? old->health.reason : "";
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
    if (node.find(absent.name) == nullptr) {
      notes.insert(fmt::format("{} is not offered: {}", absent.name, absent.reason));
    }
  }
  const Settings settings = node.settings.value_or(Settings());
  for (const Pool& pool : settings.pools) {
    try {
      if (pool.policy.sharing != Sharing::none || !pool.policy.offered) select_gpus(pool.gpus, node.inventory);
    } catch (const Error& error) {
      notes.insert(fmt::format("a [[pool]] of {}: {}", paths.settings, error.what()));
    }
  }
  for (const GpuStatus& each : node.gpus) {
    if (!each.policy.offered) notes.insert(each.gpu.name + " is not offered: its pool says offer = false");
    if (!each.is_shared() || each.capacity.offered_gib != 0) continue;
    notes.insert(fmt::format("{} is not offered: it is shared, and its {} GiB less the reserve leave nothing",
                             each.gpu.name, each.capacity.usable_gib));
  }
  return notes;
}

// To change one card's mode the driver deletes the nodes of all, and makes them again.
bool is_being_rebuilt(const Inventory& now, const Inventory& before, const std::set<std::string>& changing) {
  if (changing.empty() || before.gpus.empty()) return false;
  return !now.unsettled.empty() || std::ranges::any_of(before.gpus, [&](const Gpu& gpu) {
    return !changing.contains(gpu.pci_address) && std::ranges::count(now.gpus, gpu.name, &Gpu::name) == 0;
  });
}

}  // namespace

NodeSnapshot NodeMonitor::judge(Inventory inventory, const std::set<std::string>& changing, Checks checks) {
  record_numbering(paths_, inventory);
  cards_.complete(inventory, changing);
  std::vector<Gpu> lost = gpus_.find_lost(inventory);
  std::erase_if(lost, [&](const Gpu& gpu) { return changing.contains(gpu.pci_address); });
  const SignTime now = SignTime::clock::now();
  std::map<std::string, CardSigns> signs;
  if (checks == Checks::health) signs = health_.check(driven_cards(inventory), now);
  std::map<std::string, Health> health;
  for (const auto& [address, its_signs] : signs) health[address] = judge_card(address, its_signs, now);

  NodeSnapshot node;
  try {
    node = judge_node(inventory, read_settings(paths_.settings), health, lost);
  } catch (const Error& error) {
    node.settings_trouble = error.what();
  }
  if (const std::string trouble = node.settings_trouble; !trouble.empty()) {
    node = judge_node(std::move(inventory), last_->settings, health, lost);
    node.settings_trouble = trouble;
  }
  node.signs = std::move(signs);
  return node;
}

NodeSnapshot NodeMonitor::look_once(Checks checks) {
  const std::set<std::string> changing = changing_cards(paths_);
  return judge(read_inventory(paths_), changing, checks);
}

std::shared_ptr<const NodeSnapshot> NodeMonitor::refresh() {
  std::set<std::string> changing = changing_cards(paths_);
  Inventory inventory;
  std::string trouble;
  try {
    inventory = read_inventory(paths_, Detail::full, kUsualPatience, last_->inventory.numbering);
    require_none_hidden(inventory);
  } catch (const Error& error) {
    trouble = error.what();
  }
  // A change may have begun or ended during the read.
  changing.merge(changing_cards(paths_));
  const bool is_rebuilt = is_being_rebuilt(inventory, last_->inventory, changing);
  if (is_rebuilt || !trouble.empty()) {
    inventory = last_->inventory;
    inventory.renews_numbering = false;
  }
  if (is_rebuilt) trouble.clear();
  NodeSnapshot node = judge(std::move(inventory), changing, Checks::health);
  node.inventory_trouble = trouble;
  log_health(*last_, node.gpus);
  if (trouble.empty()) {
    const std::set<std::string> earlier = std::exchange(notes_, what_is_left_out(node, paths_));
    for (const std::string& note : notes_) {
      if (!earlier.contains(note)) log_line(note);
    }
  }
  return last_ = std::make_shared<const NodeSnapshot>(std::move(node));
}

}  // namespace rocport::node
