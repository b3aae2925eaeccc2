#include "runtime-config/forms.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/engine.hpp"
#include "runtime-config/splice.hpp"

namespace rocport::runtime_config {
namespace {

constexpr std::string_view kBaseTemplate = "{{ template \"base\" . }}\n";
constexpr std::string_view kBeginMark = "# BEGIN rocport";
constexpr std::string_view kEndMark = "# END rocport";

Syntax syntax_of(FileForm form) {
  return form == FileForm::json || form == FileForm::hook ? Syntax::json : Syntax::toml;
}

// The offsets of our lines in a template, marks included.
struct Marked {
  std::size_t begin;
  std::size_t end;
};

std::optional<Marked> marked_lines(std::string_view text, const std::string& name) {
  const std::size_t begin = text.find(kBeginMark);
  if (begin == std::string_view::npos) return std::nullopt;
  const std::size_t end = text.find(kEndMark, begin);
  if (end == std::string_view::npos) {
    fail("{} has the line {} but no {} after it; put that back", printable(name), quote(kBeginMark), quote(kEndMark));
  }
  return Marked{begin, std::min(text.find('\n', end), text.size() - 1) + 1};
}

// With the blank line before them.
std::string without_marked_lines(std::string text, const std::string& name) {
  const std::optional<Marked> ours = marked_lines(text, name);
  if (!ours) return text;
  const std::string line_end(line_end_of(text));
  const bool blank_above = std::string_view(text).substr(0, ours->begin).ends_with(line_end + line_end);
  erase_lines(text, ours->begin - (blank_above ? line_end.size() : 0), ours->end);
  return text;
}

std::string patched_template(const FileText& present, const Json& patch, const std::string& name) {
  if (contains(dump_json(patch, 0), "{{")) fail("cannot write {}: a copied option holds \"{{{{\"", printable(name));
  std::string text = present.value_or("");
  const std::string others = without_marked_lines(text, name);
  if (contains(others, "runtimes.rocport]") || contains(others, "runtimes.\"rocport\"]")) {
    fail("{} already defines the runtime rocport; remove that table and run this again", printable(name));
  }
  Json keys = keys_of(FileForm::go_template, present, name);
  const Json before = keys;
  keys.merge_patch(patch);
  if (same_tree(keys, before)) return text;
  // Without the base, our lines would be containerd's whole configuration.
  text = trim(others.substr(start_of_text(others))).empty() ? std::string(kBaseTemplate) : others;
  insert_lines(text, text.size(),
               fmt::format("\n{}\n{}{}\n", kBeginMark, patch_document(Syntax::toml, "", keys, name), kEndMark));
  return text;
}

void find_lost_keys(const Json& original, const Json& written, const Json& present, KeyPath& key,
                    std::vector<std::string>& lost) {
  if (same_tree(original, written) || same_tree(written, present)) return;
  if (!written.is_object()) {
    const auto is_kept = [&](const Json& item) { return std::count(present.begin(), present.end(), item) != 0; };
    if (!written.is_array() || !std::all_of(written.begin(), written.end(), is_kept)) lost.push_back(dotted(key));
    return;
  }
  for (const auto& [name, value] : written.get_ref<const Json::object_t&>()) {
    // containerd's version and its own runtime are not ours to watch.
    if (name == "runc" || (name == "version" && value.is_number())) continue;
    key.push_back(name);
    find_lost_keys(member(original, name), value, member(present, name), key, lost);
    key.pop_back();
  }
}

}  // namespace

std::string with_patch(FileForm form, const FileText& present, const Json& patch, const std::string& name) {
  if (form == FileForm::go_template) return patched_template(present, patch, name);
  if (form == FileForm::hook) {
    const Json hook = keys_of(form, present, name);
    if (!hook.empty() && our_hook_program(hook).empty()) {
      fail("{} is not rocport's hook file; move it away, or name another file", printable(name));
    }
  }
  return patch_document(syntax_of(form), present.value_or(""), patch, name);
}

FileText reverted(const EditedText& edit, const FileText& present, const std::string& name) {
  if (!present) return present;
  if (*present == edit.written) return edit.original;
  // Written anew by someone else: even a key that equals ours is theirs.
  const auto names_us = [](const FileText& text) { return text && contains(*text, kRuntimeName); };
  if (names_us(edit.written) && !names_us(edit.original) && !names_us(present)) return present;
  if (edit.form == FileForm::hook) return stripped(edit.form, present, name) ? present : edit.original;
  if (edit.form == FileForm::go_template) return without_marked_lines(*present, name);
  std::string rest = revert_document(syntax_of(edit.form), edit.original.value_or(""), edit.written, *present, name);
  if (!edit.original && rest != *present && (trim(rest).empty() || trim(rest) == "{}")) return std::nullopt;
  return rest;
}

FileText stripped(FileForm form, const FileText& present, const std::string& name) {
  // A file that is none of our business need not even parse.
  if (!present || !contains(*present, kRuntimeName)) return present;
  if (form == FileForm::hook) return our_hook_program(keys_of(form, present, name)).empty() ? present : std::nullopt;
  if (form == FileForm::go_template) return without_marked_lines(*present, name);
  return without_our_runtime(syntax_of(form), *present, name);
}

std::vector<std::string> lost_keys(const EditedText& edit, const FileText& present, const std::string& name) {
  std::vector<std::string> lost;
  KeyPath key;
  find_lost_keys(keys_of(edit.form, edit.original, name), keys_of(edit.form, edit.written, name),
                 keys_of(edit.form, present, name), key, lost);
  return lost;
}

Json keys_of(FileForm form, const FileText& text, const std::string& name) {
  if (!text) return Json::object();
  if (form != FileForm::go_template) return parse_document(syntax_of(form), *text, name);
  const std::optional<Marked> ours = marked_lines(*text, name);
  if (!ours) return Json::object();
  // Blank lines in place of the rest keep the line numbers of a message true.
  const std::string above(std::count(text->data(), text->data() + ours->begin, '\n'), '\n');
  return parse_document(Syntax::toml, above + text->substr(ours->begin, ours->end - ours->begin), name);
}

std::string our_hook_program(const Json& hook_file) {
  const std::string_view program = text_member(member(hook_file, "hook"), "path");
  return base_name(program) == "rocport-hook" ? std::string(program) : "";
}

}  // namespace rocport::runtime_config
