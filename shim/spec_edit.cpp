#include "shim/spec_edit.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/grant/hook_entry.hpp"
#include "core/start/access.hpp"
#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::shim {
namespace {

// Built in place: to grow, an ordered object copies all its members, and it searches them for each new key.
template <typename... Values>
Json object_of(const std::array<const char*, sizeof...(Values)>& keys, const Values&... values) {
  Json object(Json::value_t::object);
  auto& members = object.get_ref<Json::object_t&>();
  members.reserve(keys.size());
  (members.emplace_back(keys[members.size()], values), ...);
  return object;
}

Json device_entry(const DeviceNode& node, const Owner& owner) {
  return object_of({"path", "type", "major", "minor", "fileMode", "uid", "gid"}, node.path, "c", node.major, node.minor,
                   owner.mode, owner.uid, owner.gid);
}

Json rule_entry(const DeviceNode& node) {
  return object_of({"allow", "type", "major", "minor", "access"}, true, "c", node.major, node.minor, "rw");
}

bool lets_through(std::string_view action) {
  return action == "SCMP_ACT_ALLOW" || action == "SCMP_ACT_LOG";
}

// A rule that allows the call for some arguments only leaves it open.
bool settles(const Json& rule, std::string_view call) {
  const Json& names = member(rule, "names");
  return std::any_of(
             names.begin(), names.end(),
             [&](const Json& name) { return name.is_string() && name.get_ref<const std::string&>() == call; }) &&
         (!lets_through(text_member(rule, "action")) || member(rule, "args").empty());
}

// For the calls, less those that the profile allows already or refuses by name.
Json allowing_rule(const Json& spec, const std::vector<std::string>& calls) {
  const Json& profile = member(member(spec, "linux"), "seccomp");
  if (!profile.is_object() || lets_through(text_member(profile, "defaultAction"))) return {};
  const Json& rules = member(profile, "syscalls");
  if (!rules.is_array() && !rules.is_null()) {
    fail("config.json is not a valid OCI spec: 'syscalls' must be a JSON array");
  }
  Json added;
  for (const std::string& call : calls) {
    if (std::none_of(rules.begin(), rules.end(), [&](const Json& rule) { return settles(rule, call); })) {
      added["names"].push_back(call);
    }
  }
  if (!added.is_null()) added["action"] = "SCMP_ACT_ALLOW";
  return added;
}

// How the record names an item of each list that the shim adds to.
std::string node_word(std::string_view kind, const DeviceNode& node) {
  return fmt::format("{}={}:{}", kind, node.major, node.minor);
}

std::string numbered_word(std::string_view kind, const Json& item) {
  return fmt::format("{}={}:{}", kind, dump_json(member(item, "major")), dump_json(member(item, "minor")));
}

std::string calls_word(const Json& rule) {
  return "calls=" + dump_json(member(rule, "names"));
}

std::string group_word(const Json& gid) {
  return "group=" + dump_json(gid);
}

// Ours were added last, so of equal items the later one goes.
void take_out(Json& spec, std::initializer_list<const char*> path, std::set<std::string, std::less<>>& words,
              const std::function<std::string(const Json&)>& word_of) {
  Json* list = &spec;
  for (const char* key : path) {
    if (member(*list, key).is_null()) return;
    list = &(*list)[key];
  }
  for (std::size_t at = list->is_array() ? list->size() : 0; at-- > 0;) {
    if (words.erase(word_of((*list)[at])) != 0) list->erase(at);
  }
}

}  // namespace

bool take_out_earlier_grant(Json& spec) {
  const Json& entries = member(member(spec, "hooks"), "createRuntime");
  for (std::size_t at = 0; entries.is_array() && at < entries.size(); ++at) {
    const std::optional<Door> door = door_of_hook_entry(entries[at]);
    const std::vector<std::string_view> record = recorded_additions(entries[at]);
    if (door != Door::adopted && (door != Door::shim || record.empty())) continue;
    std::set<std::string, std::less<>> words(record.begin(), record.end());
    spec["hooks"]["createRuntime"].erase(at);
    take_out(spec, {"linux", "devices"}, words, [](const Json& item) { return numbered_word("node", item); });
    take_out(spec, {"linux", "resources", "devices"}, words,
             [](const Json& item) { return numbered_word("rule", item); });
    take_out(spec, {"linux", "seccomp", "syscalls"}, words, calls_word);
    take_out(spec, {"process", "user", "additionalGids"}, words, group_word);
    if (words.contains(kKeepGroupsAnnotation) && member(spec, "annotations").is_object()) {
      spec["annotations"].erase(std::string(kKeepGroupsAnnotation));
    }
    return true;
  }
  return false;
}

bool apply_edits(Json& spec, const ContainerEdits& edits) {
  std::vector<std::string> record;
  for (const OwnedNode& each : edits.nodes) {
    spec["linux"]["devices"].push_back(device_entry(each.node, each.owner));
    record.push_back(node_word("node", each.node));
  }
  for (const DeviceNode& node : edits.rules) {
    spec["linux"]["resources"]["devices"].push_back(rule_entry(node));
    record.push_back(node_word("rule", node));
  }
  if (Json rule = edits.system_calls.empty() ? Json() : allowing_rule(spec, edits.system_calls); !rule.is_null()) {
    record.push_back(calls_word(rule));
    spec["linux"]["seccomp"]["syscalls"].push_back(std::move(rule));
  }
  for (const gid_t gid : edits.groups.gids) {
    spec["process"]["user"]["additionalGids"].push_back(gid);
    record.push_back(group_word(gid));
  }
  if (edits.groups.keep_our_groups) {
    spec["annotations"][std::string(kKeepGroupsAnnotation)] = "1";
    record.emplace_back(kKeepGroupsAnnotation);
  }
  if (!edits.hook) return !record.empty();
  if (!edits.hook->picked_for.empty()) record.push_back("for=" + edits.hook->picked_for);
  Json entry = hook_entry(*edits.hook);
  record_additions(entry, join(record, " "));
  spec["hooks"]["createRuntime"].push_back(std::move(entry));
  return true;
}

}  // namespace rocport::shim
