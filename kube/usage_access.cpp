#include "kube/usage_access.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"

namespace rocport::kube {
namespace {

constexpr std::size_t kLongestObjectName = 253;

// Such a name can stand in a path as it is.
bool is_object_name(std::string_view name) {
  return !name.empty() && name.size() <= kLongestObjectName && name.front() != '.' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-.") == std::string_view::npos;
}

}  // namespace

std::string write_usage_address(const UsageAddress& address) {
  return dump_json({{"namespace", address.usage_namespace},
                    {"account", address.account},
                    {"pod", address.pod},
                    {"port", address.port}});
}

std::optional<UsageAddress> usage_address_of(const Json& node) {
  const std::string_view text = text_member(member(member(node, "metadata"), "annotations"), kUsageAnnotation);
  if (text.empty()) return std::nullopt;
  const Json json = parse_json(text, kUsageAnnotation);
  UsageAddress address{std::string(text_member(json, "namespace")), std::string(text_member(json, "account")),
                       std::string(text_member(json, "pod")),
                       whole_number<std::uint16_t>(member(json, "port")).value_or(0)};
  if (!is_object_name(address.usage_namespace) || !is_object_name(address.account) || address.port == 0 ||
      (!address.pod.empty() && !is_object_name(address.pod))) {
    fail("its annotation {} is damaged", kUsageAnnotation);
  }
  return address;
}

std::string usage_audience(std::string_view node) {
  return fmt::format("rocport-usage/{}", node);
}

Json roster_entry(const std::string& node, const std::string& month) {
  std::string name = fmt::format("rocport-roster.{}.{}", month, node);
  if (name.size() > kLongestObjectName) {
    name = fmt::format("rocport-roster.{}.{:x}", month, std::hash<std::string>()(node));
  }
  Json entry;
  entry["metadata"]["name"] = name;
  entry["metadata"]["labels"][std::string(kRosterLabel)] = month;
  entry["immutable"] = true;
  entry["data"]["node"] = node;
  return entry;
}

}  // namespace rocport::kube
