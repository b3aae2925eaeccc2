#include <algorithm>

#include "core/sys/json.hpp"
#include "runtime-config/document.hpp"
#include "runtime-config/engine.hpp"

namespace rocport::runtime_config {
namespace {

// Docker's, containerd's, CRI-O's and Podman's. Each stands beside the table "runtimes".
constexpr std::array kDefaultKeys = {"default-runtime", "default_runtime_name", "default_runtime", "runtime"};

// What containerd needs before it reads our keys. Keys that were added beside these since need them as well.
constexpr std::array kScaffolding = {"version", "runc"};

Json patched(Json tree, const Json& patch) {
  tree.merge_patch(patch);
  return tree;
}

bool holds(const Json& list, const Json& item) {
  return list.is_array() && std::find(list.begin(), list.end(), item) != list.end();
}

// Sets `patch[key]` to `inner`, or to null if that leaves nothing of a table that may go.
void add_inner_patch(Json& patch, const std::string& key, const Json& table, const Json& inner, bool may_go) {
  if (inner.empty()) return;
  patch[key] = may_go && patched(table, inner).empty() ? Json() : inner;
}

void drop_unused_scaffolding(Json& patch, const Json& original, const Json& written, const Json& present) {
  for (const char* key : kScaffolding) {
    if (original.contains(key) || !written.contains(key) || !same_tree(member(present, key), written[key])) continue;
    const Json rest = patched(patched(present, patch), {{key, nullptr}});
    if (rest.empty() || same_tree(rest, original)) patch[key] = nullptr;
  }
}

// An engine does not start with a default that names no runtime.
void drop_lost_default(Json& patch, const Json& original, const Json& present) {
  for (const char* key : kDefaultKeys) {
    const std::string_view name = text_member(patch, key);
    if (member(original, "runtimes").contains(name) && !member(present, "runtimes").contains(name)) {
      patch[key] = nullptr;
    }
  }
}

// A three-way merge: the patch that takes out of `present` what we changed from `original` to `written`, and leaves
// every later change of the operator's. For each key that we wrote:
// - If it has been removed since, or we did not change it, there is nothing to undo.
// - Scaffolding that we added is judged last, when it is known whether anything else needs it.
// - Our runtime's table goes whole, edited or not: it would name a program that is about to go.
// - Any other table is merged in the same way, and goes if we made it and nothing is left.
// - A value that is still ours gets its old one back.
// - A list that has changed loses only our item. Any other changed value is the operator's, and stays.
// Keys that we removed come back, unless they have been set anew.
Json undoing_patch(const Json& original, const Json& written, const Json& present) {
  Json patch = Json::object();
  for (const auto& [key, ours] : written.get_ref<const Json::object_t&>()) {
    const Json& old = member(original, key);
    const Json& now = member(present, key);
    if (now.is_null() || same_tree(old, ours)) continue;
    if (old.is_null() && std::ranges::count(kScaffolding, key) != 0) continue;
    if (old.is_null() && key == kRuntimeName) {
      patch[key] = nullptr;
    } else if (ours.is_object() && now.is_object()) {
      add_inner_patch(patch, key, now, undoing_patch(old, ours, now), old.is_null());
    } else if (same_tree(now, ours)) {
      patch[key] = old;
    } else if (now.is_array()) {
      // Our item is the last; the ones before it repeat what was in force.
      Json& kept = patch[key] = Json::array();
      for (const Json& item : now) {
        if (ours.empty() || item != ours.back() || holds(old, item)) kept.push_back(item);
      }
    }
  }
  if (original.is_object()) {
    for (const auto& [key, old] : original.get_ref<const Json::object_t&>()) {
      if (!written.contains(key) && !present.contains(key)) patch[key] = old;
    }
  }
  drop_unused_scaffolding(patch, original, written, present);
  drop_lost_default(patch, original, present);
  return patch;
}

Json stripping_patch(const Json& table) {
  Json patch = Json::object();
  for (const auto& [key, value] : table.get_ref<const Json::object_t&>()) {
    if ((key == "runtimes" || key == "runtimes_flags") && value.contains(kRuntimeName)) {
      add_inner_patch(patch, key, value, {{kRuntimeName, nullptr}}, true);
    } else if (key.starts_with("runtime_supports_") && holds(value, kRuntimeName)) {
      Json& kept = patch[key] = value;
      kept.erase(std::find(kept.begin(), kept.end(), kRuntimeName));
    } else if (value.is_object()) {
      add_inner_patch(patch, key, value, stripping_patch(value), true);
    } else if (value == kRuntimeName && std::ranges::count(kDefaultKeys, key) != 0) {
      patch[key] = nullptr;
    }
  }
  return patch;
}

}  // namespace

std::string revert_document(Syntax syntax, std::string_view original, std::string_view written,
                            std::string_view present, std::string_view name) {
  if (present == written) return std::string(original);
  const Json before = parse_document(syntax, original, name);
  const std::string reverted = patch_document(
      syntax, present,
      undoing_patch(before, parse_document(syntax, written, name), parse_document(syntax, present, name)), name);
  // Someone may have made our runtime the default since.
  return stripping_patch(before).empty() ? without_our_runtime(syntax, reverted, name) : reverted;
}

std::string without_our_runtime(Syntax syntax, std::string_view text, std::string_view name) {
  return patch_document(syntax, text, stripping_patch(parse_document(syntax, text, name)), name);
}

}  // namespace rocport::runtime_config
