#include <algorithm>
#include <map>

#include "core/sys/json.hpp"
#include "runtime-config/document.hpp"
#include "runtime-config/splice.hpp"
#include "tests/unit/property.hpp"

namespace rocport::runtime_config {
namespace {

std::string toml_with(std::string_view text, std::string_view patch) {
  return patch_document(Syntax::toml, text, parse_json(patch, "patch"), "file");
}

std::string json_with(std::string_view text, std::string_view patch) {
  return patch_document(Syntax::json, text, parse_json(patch, "patch"), "file");
}

std::string pick(const std::vector<std::string>& choices) {
  return choices[*rc::gen::resize(100, rc::gen::inRange<std::size_t>(0, choices.size()))];
}

bool one_in(int count) {
  return *rc::gen::resize(100, rc::gen::inRange(0, count)) == 0;
}

// Keys and values that look like syntax. The table keys and the others differ, so any two trees can merge.
Json any_tree(int depth, bool with_nulls) {
  Json tree = Json::object();
  for (const char* key : {"x", "é y", "#"}) {
    if (one_in(2)) continue;
    tree[key] =
        parse_json(pick({"1", "-2.5", "true", R"("")", R"("}, # ]\"\\")", R"("'''\n")", R"(["]", {"k": 1}])"}), "");
    if (with_nulls && one_in(3)) tree[key] = nullptr;
  }
  for (const char* key : {"a", "b.c", "\"]"}) {
    if (depth == 0 || one_in(2)) continue;
    tree[key] = with_nulls && one_in(5) ? Json() : any_tree(depth - 1, with_nulls);
  }
  return tree;
}

std::string inline_toml(const Json& value) {
  if (!value.is_structured()) return dump_json(value);
  std::vector<std::string> parts;
  for (const auto& item : value.items()) {
    parts.push_back((value.is_object() ? dotted({item.key()}) + "=" : "") + inline_toml(item.value()));
  }
  return value.is_object() ? "{" + join(parts, " , ") + "}" : "[" + join(parts, ",") + "]";
}

// Each table is at random a section, dotted keys or an inline table.
void write_toml(const Json& table, const KeyPath& section, const KeyPath& below, std::string& own, std::string& later) {
  for (const auto& item : table.items()) {
    KeyPath key = below;
    key.push_back(item.key());
    if (!item.value().is_object() || one_in(3)) {
      own +=
          pick({"", "\t"}) + dotted(key) + " = " + inline_toml(item.value()) + pick({"\n", " # [a]\n", "\n\n# x=1\n"});
    } else if (one_in(2)) {
      write_toml(item.value(), section, key, own, later);
    } else {
      key.insert(key.begin(), section.begin(), section.end());
      std::string inner;
      std::string deeper;
      write_toml(item.value(), key, {}, inner, deeper);
      if (!inner.empty() || one_in(2)) later += pick({"[", "  [ "}) + dotted(key) + pick({"]\n", " ] # }\n"}) + inner;
      later += deeper;
    }
  }
}

std::string any_text(Syntax syntax) {
  std::string text;
  if (syntax == Syntax::json) {
    text = dump_json(any_tree(3, false), one_in(3) ? -1 : 3) + "\n";
  } else {
    std::string later;
    write_toml(any_tree(3, false), {}, {}, text, later);
    text += later;
  }
  std::string saved = one_in(4) ? "\xEF\xBB\xBF" : "";
  if (!text.empty() && one_in(3)) text.pop_back();
  const std::string line_end = pick({"\n", "\r\n"});
  for (const char letter : text) saved += letter == '\n' ? line_end : std::string(1, letter);
  return saved;
}

std::map<std::string, std::string> values_in(Syntax syntax, const std::string& text) {
  std::map<std::string, std::string> values;
  const Json flat = parse_document(syntax, text, "file").flatten();
  for (const auto& item : flat.items()) {
    if (!item.value().is_null()) values[item.key()] = dump_json(item.value());
  }
  return values;
}

}  // namespace

TEST_CASE("any patch applies to any layout, once") {
  for (const Syntax syntax : {Syntax::json, Syntax::toml}) {
    // patch_document() fails unless the result parses to the patched tree.
    check_property("patching", [syntax] {
      const std::string text = any_text(syntax);
      const Json patch = any_tree(3, true);
      RC_LOG() << text << "\n" << dump_json(patch);
      const std::string once = patch_document(syntax, text, patch, "file");
      RC_ASSERT(contains(text, "\r") || !contains(once, "\r"));
      RC_ASSERT(!contains(text, "\r") || std::ranges::count(once, '\r') == std::ranges::count(once, '\n'));
      RC_ASSERT(start_of_text(once) == start_of_text(text));
      const Json additions = any_tree(3, false);
      const std::string added = patch_document(syntax, text, additions, "file");
      RC_ASSERT(patch_document(syntax, added, additions, "file") == added);
    });
  }
}

TEST_CASE("a later edit survives the removal of ours, and ours leaves nothing") {
  for (const Syntax syntax : {Syntax::json, Syntax::toml}) {
    check_property("reverting", [syntax] {
      const std::string original = any_text(syntax);
      const std::string written = patch_document(syntax, original, any_tree(3, false), "file");
      const Json theirs = {{"theirs", 7}};
      const std::string reverted =
          revert_document(syntax, original, written, patch_document(syntax, written, theirs, "file"), "file");
      RC_LOG() << original << "\n---\n" << written << "\n---\n" << reverted;
      RC_ASSERT(values_in(syntax, reverted) == values_in(syntax, patch_document(syntax, original, theirs, "file")));
    });
  }
}

TEST_CASE("new JSON follows the layout around it") {
  const auto* patch = R"({"r": {"k": "v"}})";
  CHECK(json_with("", patch) == "{\n  \"r\": {\n    \"k\": \"v\"\n  }\n}\n");
  CHECK(json_with("{\r\n\t\"a\": 1\r\n}", patch) == "{\r\n\t\"a\": 1,\r\n\t\"r\": {\r\n\t\t\"k\": \"v\"\r\n\t}\r\n}");
  CHECK(json_with(R"({"a": 1.10, "\u0072": {}})", patch) == R"({"a": 1.10, "\u0072": {"k": "v"}})");
  CHECK(json_with(R"({"r": null})", patch) == R"({"r": {"k": "v"}})");
}

TEST_CASE("a new TOML key goes where its table is") {
  const auto* patch = R"({"a": {"b": {"k": true}}})";
  CHECK(toml_with("", patch) == "[a.b]\nk = true\n");
  CHECK(toml_with("[a.'b'] # c\n  x = 1 # d\n\n[z]\n", patch) == "[a.'b'] # c\n  x = 1 # d\n  k = true\n\n[z]\n");
  CHECK(toml_with("[a]\nb.x = 1\ny = 2", patch) == "[a]\nb.x = 1\nb.k = true\ny = 2");
  CHECK(toml_with("a = { b = { x = 1 } }\n", patch) == "a = { b = { x = 1, k = true } }\n");
  CHECK(toml_with("[a.b.c]\r\nx = 1", patch) == "[a.b.c]\r\nx = 1\r\n\r\n[a.b]\r\nk = true");
  CHECK(toml_with("[a]\n  [a.c]\n    x = 1\n", patch) == "[a]\n  [a.c]\n    x = 1\n\n  [a.b]\n    k = true\n");
  CHECK(toml_with("[a.b]\nk   =   false   # why\n", patch) == "[a.b]\nk   =   true   # why\n");
  CHECK(toml_with("[[pool]]\ngpus = 'all'\n", R"({"k": 1})") == "k = 1\n[[pool]]\ngpus = 'all'\n");
}

TEST_CASE("what only looks like a header or a key is left alone") {
  const std::string text =
      "s = \"\"\"\n[a]\nk = 1\"\"\"\"\nd = 1979-05-27 07:32:00 # [a]\nn = nan\nl = [\n  # ']\n  [1],\n]\n";
  CHECK(toml_with(text, R"({"a": {"k": 2}, "e": "\u007f"})") == text + "e = \"\\u007f\"\n\n[a]\nk = 2\n");
}

TEST_CASE("text that cannot take the patch is refused with the place") {
  CHECK_FAILS(toml_with("a = 1\nb = \n", "{}"), "file, line 2, column 5");
  CHECK_FAILS(json_with("{\n \"a\": 1,\n}", "{}"), "line 3, column 1");
  CHECK_FAILS(json_with("[]", "{}"), "one JSON object");
  CHECK_FAILS(json_with(R"({"runtimes": []})", R"({"runtimes": {"a": 1}})"), "runtimes must be an object");
  CHECK_FAILS(toml_with("[[a]]\n", R"({"a": {"b": 1}})"), "a must be a table");
}

TEST_CASE("reverting keeps what someone else has made of our keys") {
  const auto revert = [](std::string_view original, std::string_view ours, std::string_view theirs) {
    const std::string written = toml_with(original, ours);
    return revert_document(Syntax::toml, original, written, toml_with(written, theirs), "file");
  };
  CHECK(revert("k = 1\n", R"({"k": 2})", R"({"k": 3})") == "k = 3\n");
  CHECK(revert("", R"({"dirs": ["stock", "ours"]})", R"({"dirs": ["stock", "ours", "new"]})") ==
        "dirs = [\"stock\", \"new\"]\n");

  SECTION("their keys keep the version and the runtime that they need") {
    const auto* ours = R"({"version": 2, "runtimes": {"rocport": {"a": 1}, "runc": {"b": 1}}})";
    CHECK(revert("", ours, R"({"runtimes": {"kata": {"c": 1}}})") ==
          "version = 2\n\n[runtimes.runc]\nb = 1\n\n[runtimes.kata]\nc = 1\n");
    CHECK(revert("", ours, R"({"runtimes": {"rocport": {"c": 1}}})").empty());
  }
  SECTION("no default is left that names a missing runtime") {
    CHECK(revert("k = 1\n", R"({"runtimes": {"rocport": {"a": 1}}})", R"({"default_runtime": "rocport"})") ==
          "k = 1\n");
    CHECK(revert("default_runtime = 'old'\n[runtimes.old]\n", R"({"default_runtime": "rocport"})",
                 R"({"runtimes": {"old": null}})")
              .empty());
  }
}

}  // namespace rocport::runtime_config
