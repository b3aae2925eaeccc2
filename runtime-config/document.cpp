#include "runtime-config/document.hpp"

#include <algorithm>
#include <map>
#include <sstream>

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "core/sys/toml.hpp"
#include "runtime-config/splice.hpp"

namespace rocport::runtime_config {
namespace {

Json tree_of(const toml::node& node) {
  if (const toml::table* table = node.as_table()) {
    Json object = Json::object();
    // The keys are known to differ, and the checked way to add one is linear.
    auto& members = object.get_ref<Json::object_t&>();
    members.reserve(table->size());
    for (const auto& [key, value] : *table) members.emplace_back(key.str(), tree_of(value));
    return object;
  }
  if (const toml::array* items = node.as_array()) {
    Json array = Json::array();
    for (const toml::node& item : *items) array.push_back(tree_of(item));
    return array;
  }
  if (node.is_string()) return node.as_string()->get();
  if (node.is_boolean()) return node.as_boolean()->get();
  if (node.is_integer()) return node.as_integer()->get();
  if (node.is_floating_point()) return node.as_floating_point()->get();
  std::ostringstream date;
  date << toml::node_view(node);
  return date.str();
}

bool is_blank(std::string_view text) {
  return text.find_first_not_of(" \t\r\n", start_of_text(text)) == std::string_view::npos;
}

// In TOML a table that nothing declares ends with its last key.
void drop_empty_tables(Json& tree) {
  if (!tree.is_object()) return;
  Json kept = Json::object();
  for (auto& [key, value] : tree.get_ref<Json::object_t&>()) {
    drop_empty_tables(value);
    if (!value.is_object() || !value.empty()) kept.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
  }
  tree = std::move(kept);
}

struct Patching {
  Syntax syntax;
  std::string_view name;
  std::string text;
  KeyPath key;

  // Additions come first, so that a table is never left without a key on the way.
  void apply(const Json& before, const Json& patch, const Json& after) {
    for (const auto& item : patch.items()) {
      key.push_back(item.key());
      if (!item.value().is_null()) change(member(before, item.key()), item.value(), member(after, item.key()));
      key.pop_back();
    }
    for (const auto& item : patch.items()) {
      key.push_back(item.key());
      if (item.value().is_null() && before.contains(item.key())) remove_key(syntax, text, key);
      key.pop_back();
    }
  }

  void change(const Json& before, const Json& patch, const Json& after) {
    if (patch.is_object() && before.is_object()) return apply(before, patch, after);
    if (patch.is_object() && !before.is_null()) {
      fail("{}: {} must be {}, not {}", printable(name), printable(dotted(key)),
           syntax == Syntax::json ? "an object" : "a table", quote(dump_json(before)));
    }
    if (!same_tree(before, after)) set_key(syntax, text, key, after);
  }
};

}  // namespace

Json parse_document(Syntax syntax, std::string_view text, std::string_view name) {
  if (is_blank(text) && syntax == Syntax::json) return Json::object();
  if (syntax == Syntax::toml) return tree_of(parse_toml(text, name));
  Json tree = parse_json(text, name);
  if (!tree.is_object()) fail("{}, line 1, column 1: the file must hold one JSON object, in braces", printable(name));
  return tree;
}

std::string patch_document(Syntax syntax, std::string_view text, const Json& patch, std::string_view name) {
  const Json before = parse_document(syntax, text, name);
  if (!patch.is_object()) fail("the change to {} is not a set of keys", printable(name));
  Json after = before;
  after.merge_patch(patch);
  if (same_tree(before, after)) return std::string(text);

  Patching patching{syntax, name, std::string(text)};
  if (syntax == Syntax::json && is_blank(text)) patching.text += "{}" + std::string(line_end_of(text));
  patching.apply(before, patch, after);

  Json result = parse_document(syntax, patching.text, fmt::format("the edited copy of {}", name));
  if (syntax == Syntax::toml) {
    drop_empty_tables(result);
    drop_empty_tables(after);
  }
  if (!same_tree(result, after)) {
    fail("cannot edit {} without changing other keys; make this change yourself: {}", printable(name),
         dump_json(patch));
  }
  return std::move(patching.text);
}

bool same_tree(const Json& one, const Json& other) {
  // By its text, so that NaN equals itself.
  if (!one.is_structured() || one.type() != other.type()) {
    return one.is_null() == other.is_null() && !other.is_structured() && dump_json(one) == dump_json(other);
  }
  if (one.size() != other.size()) return false;
  if (one.is_array()) return std::equal(one.begin(), one.end(), other.begin(), same_tree);
  std::map<std::string_view, const Json*> theirs;
  for (const auto& [key, value] : other.get_ref<const Json::object_t&>()) theirs.emplace(key, &value);
  return std::ranges::all_of(one.get_ref<const Json::object_t&>(), [&](const auto& ours) {
    const auto found = theirs.find(ours.first);
    return found != theirs.end() && same_tree(ours.second, *found->second);
  });
}

}  // namespace rocport::runtime_config
