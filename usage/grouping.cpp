#include "usage/grouping.hpp"

#include <algorithm>
#include <map>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

constexpr std::size_t kMostColumns = 16;

// As Kubernetes limits them. It also lets the name stand in a JSON path as it is.
bool is_label_name(std::string_view name) {
  return !name.empty() && name.size() <= 317 && std::ranges::all_of(name, [](char byte) {
    return std::isalnum(byte & 0xff) != 0 || contains("-_./", {&byte, 1});
  });
}

std::vector<std::string> columns_of_key(std::string_view key) {
  static const std::map<std::string_view, std::vector<std::string>> known = {
      {"namespace", {"namespace"}},
      {"pod", {"namespace", "pod"}},
      {"container", {"namespace", "pod", "container"}},
      {"name", {"name"}},
      {"image", {"image"}},
      {"owner", {"owner"}},
      {"node", {"node"}},
      {"gpu", {"node", "gpu", "model"}},
      {"model", {"model"}},
      {"month", {"month"}}};
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (!starts_with_any(key, {"label:", "namespace-label:"})) {
    throw UsageError(fmt::format("--by: {} not in {}", quote(key), kGroupingKeys));
  }
  if (!is_label_name(key.substr(key.find(':') + 1))) {
    throw UsageError(fmt::format("--by: {} names no label; write it as label:example.com/team", quote(key)));
  }
  return {std::string(key)};
}

}  // namespace

Grouping parse_grouping(std::string_view keys) {
  Grouping grouping{std::string(keys)};
  const auto has = [&](std::string_view column) { return std::ranges::count(grouping.columns, column) != 0; };
  bool asks_for_pods = false;
  for (const std::string_view key : split(keys, ',')) {
    asks_for_pods |= trim(key) == "namespace" || trim(key) == "pod";
    for (const std::string& column : columns_of_key(trim(key))) {
      if (!has(column)) grouping.columns.push_back(column);
    }
    if (grouping.columns.size() > kMostColumns) {
      throw UsageError(fmt::format("--by makes more than {} columns", kMostColumns));
    }
  }
  for (const char* detail : {"name", "image", "owner"}) {
    if (has("container") && !has(detail)) grouping.details.emplace_back(detail);
  }
  for (std::size_t at = 0; at < grouping.columns.size() && !asks_for_pods; ++at) {
    if (grouping.columns[at] == "namespace" || grouping.columns[at] == "pod") grouping.implied.push_back(at);
  }
  return grouping;
}

}  // namespace rocport::usage
