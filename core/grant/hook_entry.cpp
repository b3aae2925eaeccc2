#include "core/grant/hook_entry.hpp"

#include <fmt/core.h>

#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::string_view kAdditionsVariable = "ROCPORT_ADDED=";

std::string door_variable(Door door) {
  return fmt::format("ROCPORT_DOOR={}", door_name(door));
}

}  // namespace

std::string_view door_name(Door door) {
  switch (door) {
    case Door::shim:
      return "shim";
    case Door::cdi:
      return "cdi";
    case Door::adopted:
      return "adopted";
    default:
      return "hook";
  }
}

Json hook_entry(const HookEntry& hook) {
  Json entry;
  entry["path"] = hook.path;
  entry["args"].push_back(kHookProgram);
  entry["args"].push_back("prestart");
  entry["env"].push_back(door_variable(hook.door));
  entry["timeout"] = kHookTimeoutSeconds;
  return entry;
}

std::optional<Door> door_of_hook_entry(const Json& entry) {
  // hook_path may give the program another name.
  const Json& arguments = member(entry, "args");
  const bool is_called_so = arguments.is_array() && !arguments.empty() && arguments.front() == kHookProgram;
  if (!is_called_so && base_name(text_member(entry, "path")) != kHookProgram) return std::nullopt;
  for (const Json& variable : member(entry, "env")) {
    for (const Door door : {Door::shim, Door::cdi, Door::adopted}) {
      if (variable.is_string() && variable.get_ref<const std::string&>() == door_variable(door)) return door;
    }
  }
  return std::nullopt;
}

void record_additions(Json& entry, std::string_view words) {
  entry["env"].push_back(fmt::format("{}{}", kAdditionsVariable, words));
}

std::vector<std::string_view> recorded_additions(const Json& entry) {
  for (const Json& variable : member(entry, "env")) {
    const auto* text = variable.get_ptr<const std::string*>();
    if (text != nullptr && text->starts_with(kAdditionsVariable)) {
      return split(std::string_view(*text).substr(kAdditionsVariable.size()), ' ');
    }
  }
  return {};
}

void record_request(Json& entry, std::string_view annotation, std::string_view value) {
  entry["env"].push_back(fmt::format("{}={}", annotation, value));
}

void read_recorded_requests(const Json& entry, std::map<std::string, std::string, std::less<>>& annotations) {
  for (const Json& variable : member(entry, "env")) {
    std::string_view text = variable.is_string() ? std::string_view(variable.get_ref<const std::string&>()) : "";
    const std::string_view name = take_field(text, '=');
    if (name.starts_with("rocport.")) annotations.emplace(name, text);
  }
}

}  // namespace rocport::core
