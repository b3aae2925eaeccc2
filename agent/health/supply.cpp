#include "agent/health/supply.hpp"

#include <fmt/core.h>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// The agent does not know the plugin's flags, so it can only point at this.
std::string hint_at_modes(const node::NodeSnapshot& node) {
  std::set<std::string> modes;
  for (const node::GpuStatus& each : node.gpus) {
    if (each.is_offered() && each.is_present() && !each.is_shared()) modes.insert(each.gpu.card->mode());
  }
  modes.erase("");
  if (modes.size() < 2) return "";
  return fmt::format("; the cards differ in mode ({}), which needs --resource_naming_strategy=mixed",
                     join({modes.begin(), modes.end()}, ", "));
}

std::string cause_of_absence(const node::NodeSnapshot& node, const Supply& supply) {
  if (!supply.kubelet_answers) return "the kubelet does not answer";
  if (node.uses_dra()) {
    return supply.has_offerer ? "rocport-dra does not offer it; see its log" : "rocport-dra is down, or stands by";
  }
  return (supply.has_offerer ? "rocport-plugin does not offer it; see its log"
                             : "rocport-plugin is down, or stands by") +
         hint_at_modes(node);
}

}  // namespace

Obstacles obstacles_of(const node::NodeSnapshot& node, const Supply& supply) {
  const std::string cause = cause_of_absence(node, supply);
  Obstacles obstacles;
  for (const node::GpuStatus& each : node.gpus) {
    if (each.is_offered()) obstacles[each.gpu.name] = supply.gpus.contains(each.gpu.name) ? "" : cause;
  }
  return obstacles;
}

}  // namespace rocport::agent
