#include "runtime-config/layers.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/document.hpp"
#include "runtime-config/engine.hpp"

namespace rocport::runtime_config {

Layer read_layer(FileForm form, const std::string& file) {
  return {file, keys_of(form, read_file_if_present(file, kLargestConfig), file)};
}

Json merged(const std::vector<Layer>& layers) {
  // Sorted, as a TOML file's keys come: an ordered object would be searched from its start for each key.
  nlohmann::json whole = nlohmann::json::object();
  for (const Layer& layer : layers) whole.merge_patch(layer.keys);
  return whole;
}

bool overrides(const Json& keys, const Json& patch) {
  if (!patch.is_object()) return !keys.is_null() && !same_tree(keys, patch);
  return std::ranges::any_of(patch.get_ref<const Json::object_t&>(),
                             [&](const auto& item) { return overrides(member(keys, item.first), item.second); });
}

void fail_overridden(const std::string& later_file, const std::string& our_file) {
  fail("{} is read after {} and would override rocport's keys; name it with --config", printable(later_file),
       printable(our_file));
}

std::vector<std::string> strings_of(const Json& list) {
  std::vector<std::string> strings;
  if (!list.is_array()) return strings;
  for (const Json& item : list) {
    if (item.is_string()) strings.push_back(item.get<std::string>());
  }
  return strings;
}

std::vector<std::string> append_unique(std::vector<std::string> list, const std::vector<std::string>& more) {
  for (const std::string& item : more) {
    if (std::ranges::count(list, item) == 0) list.push_back(item);
  }
  return list;
}

std::optional<bool> flag_of(const Json& value) {
  return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
}

}  // namespace rocport::runtime_config
