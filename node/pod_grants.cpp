#include "node/pod_grants.hpp"

#include "core/holdings/node_records.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::node {
namespace {

std::string grants_path(const HostPaths& paths, KubernetesApi kind) {
  return paths.node_records() + (kind == KubernetesApi::dra ? "/granted-by-dra" : "/granted-by-device-plugin");
}

std::set<std::string> texts_in(const Json& list) {
  std::set<std::string> texts;
  for (const Json& each : list) {
    if (each.is_string()) texts.insert(each.get<std::string>());
  }
  return texts;
}

}  // namespace

PodGrantsWriter::PodGrantsWriter(const HostPaths& paths, KubernetesApi own) : path_(grants_path(paths, own)) {}

void PodGrantsWriter::publish(const NodeSnapshot& node, const std::map<std::string, std::set<std::string>>& holders) {
  std::set<std::string> withdrawn;
  for (const Gpu& gpu : node.inventory.gpus) {
    if (gpu.card->changing) withdrawn.insert(gpu.pci_address);
  }
  Json record;
  record["withdrawn"] = withdrawn;
  record["holders"] = holders;
  const std::string before = std::exchange(text_, dump_json(record));
  if (text_ != before || !status_of(path_)) write_node_record(path_, text_);
}

PodGrants read_pod_grants(const HostPaths& paths, KubernetesApi kind) {
  const Json record = read_node_record(grants_path(paths, kind));
  PodGrants grants{texts_in(member(record, "withdrawn"))};
  for (const auto& each : member(record, "holders").items()) grants.holders[each.key()] = texts_in(each.value());
  return grants;
}

}  // namespace rocport::node
