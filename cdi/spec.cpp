#include "cdi/spec.hpp"

#include <map>

#include <algorithm>
#include "core/grant/hook_entry.hpp"
#include "core/grant/spec_edits.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"

namespace rocport::cdi {
namespace {

// With no numbers the engine reads them at start. With no fileMode, crun in a user namespace makes mode 0000.
Json as_json(const ContainerEdits& edits) {
  Json json;
  for (const OwnedNode& each : edits.nodes) {
    Json& node = json["deviceNodes"].emplace_back();
    node["path"] = each.node.path;
    node["fileMode"] = each.owner.mode;
    node["permissions"] = "rw";
  }
  if (edits.hook) json["hooks"].emplace_back(hook_entry(*edits.hook))["hookName"] = "createRuntime";
  return json;
}

Json device(const std::string& name, const Json& edits) {
  Json entry;
  entry["name"] = name;
  entry["containerEdits"] = edits;
  return entry;
}

}  // namespace

std::string qualified_cdi_name(std::string_view device) {
  return fmt::format("{}={}", kCdiKind, device);
}

std::string cdi_spec_text(const Inventory& inventory, const SpecTerms& terms) {
  if (inventory.gpus.empty()) fail("there is no GPU to put in a CDI spec: {}", why_no_gpus(inventory));
  Json devices;
  // Partitions may share their GPU's id, which then stands for them all, as in a selector.
  std::map<std::string, std::vector<Gpu>> by_unique_id;
  for (const Gpu& gpu : inventory.gpus) {
    const Json edits = as_json(cdi_device_edits({&gpu, 1}, terms.card_nodes));
    if (inventory.unsettled.empty()) devices.push_back(device(std::to_string(gpu.index), edits));
    devices.push_back(device(gpu.name, edits));
    if (gpu.unique_id != 0 && inventory.unsettled.empty()) by_unique_id[uuid_of(gpu)].push_back(gpu);
  }
  for (const auto& [name, gpus] : by_unique_id) {
    devices.push_back(device(name, as_json(cdi_device_edits(gpus, terms.card_nodes))));
  }
  std::vector<Gpu> offered = inventory.gpus;
  std::erase_if(offered, [&](const Gpu& gpu) { return std::ranges::count(terms.kept_back, gpu.name) != 0; });
  if (!offered.empty()) devices.push_back(device("all", as_json(cdi_device_edits(offered, terms.card_nodes))));

  Json spec;
  spec["cdiVersion"] = kCdiVersion;
  spec["kind"] = kCdiKind;
  spec["containerEdits"] = as_json(cdi_common_edits(terms.hook_path));
  spec["devices"] = std::move(devices);
  return dump_json(spec, 2) + "\n";
}

}  // namespace rocport::cdi
