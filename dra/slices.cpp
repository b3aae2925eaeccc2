#include "dra/slices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "kube/prepared_claims.hpp"
#include "kube/quantity.hpp"

namespace rocport::dra {
namespace {

// From Kubernetes 1.35 this is the most if any of them has a taint.
constexpr std::size_t kDevicesInSlice = 64;

void append_meaning(std::string& meaning, const Json& value, bool is_capacity) {
  if (value.is_object()) {
    std::map<std::string, const Json*> sorted;
    for (const auto& each : value.items()) sorted[each.key()] = &each.value();
    sorted.erase("timeAdded");
    meaning += '{';
    for (const auto& [key, each] : sorted) {
      append_meaning(meaning += key + ':', *each, is_capacity || key == "capacity");
    }
    meaning += '}';
  } else if (value.is_array()) {
    for (const Json& each : value) append_meaning(meaning, each, is_capacity);
  } else {
    const auto amount =
        is_capacity && value.is_string() ? kube::parse_quantity(value.get<std::string>()) : std::nullopt;
    meaning += amount ? std::to_string(*amount) : dump_json(value);
  }
  meaning += ',';
}

// A node's name can be as long as a slice's.
std::string slice_name(const std::string& node_name, std::string_view ending) {
  constexpr std::size_t longest = 200;
  const std::string start = node_name.size() <= longest ? node_name
                                                        : fmt::format("{}{:x}", node_name.substr(0, longest),
                                                                      std::hash<std::string>()(node_name));
  return fmt::format("{}-{}-{}", start, kube::kDraDriver, ending);
}

Json slice_object(const std::string& name, const std::string& node_name, std::int64_t generation, std::size_t count,
                  Json devices) {
  return {{"apiVersion", "resource.k8s.io/v1"},
          {"kind", "ResourceSlice"},
          {"metadata", {{"name", name}}},
          {"spec",
           {{"driver", kube::kDraDriver},
            {"nodeName", node_name},
            {"pool", {{"name", node_name}, {"generation", generation}, {"resourceSliceCount", count}}},
            {"devices", std::move(devices)}}}};
}

}  // namespace

std::string meaning_of(const Json& devices) {
  std::string meaning;
  append_meaning(meaning, devices, false);
  return meaning;
}

StoredSlice read_slice(const Json& slice) {
  const Json& metadata = member(slice, "metadata");
  const Json& pool = member(member(slice, "spec"), "pool");
  const auto number = [&](const char* key) { return whole_number<std::int64_t>(member(pool, key)).value_or(0); };
  return {std::string(text_member(metadata, "name")),
          std::string(text_member(metadata, "resourceVersion")),
          std::string(text_member(pool, "name")),
          number("generation"),
          static_cast<std::size_t>(number("resourceSliceCount")),
          meaning_of(member(member(slice, "spec"), "devices"))};
}

SlicePlan plan_slices(const Json& devices, const std::vector<StoredSlice>& stored, const std::string& node_name) {
  std::map<std::string, Json> wanted;
  for (std::size_t at = 0; at < devices.size(); ++at) {
    // From Kubernetes 1.36 slices are tried in the order of their names.
    wanted[slice_name(node_name, fmt::format("{:02}", at / kDevicesInSlice))].push_back(devices[at]);
  }
  SlicePlan plan;
  std::map<std::string, const StoredSlice*> kept;
  std::int64_t generation = 0;
  for (const StoredSlice& each : stored) {
    if (wanted.contains(each.name) && each.pool == node_name) {
      kept[each.name] = &each;
      generation = std::max(generation, each.generation);
    } else {
      plan.to_remove.push_back(each.name);
    }
  }
  const auto is_right = [&](const auto& each) {
    const StoredSlice& slice = *each.second;
    return slice.generation == generation && slice.slices_in_pool == wanted.size() &&
           slice.meaning == meaning_of(wanted.at(slice.name));
  };
  if (kept.size() == wanted.size() && std::ranges::all_of(kept, is_right)) return plan;
  if (generation < INT64_MAX) ++generation;
  for (auto& [name, its_devices] : wanted) {
    Json& slice =
        plan.to_write.emplace_back(slice_object(name, node_name, generation, wanted.size(), std::move(its_devices)));
    if (kept.contains(name)) slice["metadata"]["resourceVersion"] = kept[name]->resource_version;
  }
  return plan;
}

Json probe_slice(const Json& device, const std::string& node_name) {
  return slice_object(slice_name(node_name, "probe"), node_name, 1, 1, Json::array({device}));
}

}  // namespace rocport::dra
