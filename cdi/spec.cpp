#include "cdi/spec.hpp"

#include "core/grant/edits.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"

namespace rocport::cdi {
namespace {

// The first version that allows a name to start with a digit, and the last that Podman 4.3 and containerd 1.7.0 read.
constexpr std::string_view kCdiVersion = "0.5.0";

// With no numbers the engine reads them at start. With no fileMode, crun in a user namespace makes mode 0000.
Json device_node(std::string_view path) {
  Json node;
  node["path"] = path;
  node["fileMode"] = kNodeMode;
  node["permissions"] = "rw";
  return node;
}

Json device(const std::string& name, const Json& nodes) {
  Json entry;
  entry["name"] = name;
  entry["containerEdits"]["deviceNodes"] = nodes;
  return entry;
}

}  // namespace

std::string qualified_cdi_name(std::string_view device) {
  return fmt::format("{}={}", kCdiKind, device);
}

std::string cdi_spec_text(const Inventory& inventory, const SpecTerms& terms) {
  if (inventory.gpus.empty()) fail("there is no GPU to put in a CDI spec: {}", why_no_gpus(inventory));
  Json devices;
  Json all_nodes;
  for (const Gpu& gpu : inventory.gpus) {
    Json nodes;
    for (const DeviceNode& node : nodes_of(gpu, terms.card_nodes)) {
      nodes.push_back(device_node(node.path));
      all_nodes.push_back(nodes.back());
    }
    if (inventory.unsettled.empty()) devices.push_back(device(std::to_string(gpu.index), nodes));
    devices.push_back(device(gpu.name, nodes));
  }
  devices.push_back(device("all", all_nodes));

  Json hook = hook_entry(terms.hook_path, Door::cdi);
  hook["hookName"] = "createRuntime";
  Json spec;
  spec["cdiVersion"] = kCdiVersion;
  spec["kind"] = kCdiKind;
  // Applied once, however many devices a container names.
  spec["containerEdits"]["deviceNodes"].push_back(device_node(kKfdPath));
  spec["containerEdits"]["hooks"].push_back(std::move(hook));
  spec["devices"] = std::move(devices);
  return dump_json(spec, 2) + "\n";
}

}  // namespace rocport::cdi
