#include "core/sys/json.hpp"

#include <algorithm>
#include <utility>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// The library's own builder searches an ordered object once for each key, keeps the last of two equal keys in
// silence, and nests without bound.
class TreeBuilder {
 public:
  TreeBuilder(std::string_view name, bool strict) : name_(name), strict_(strict) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(std::int64_t value) { return add(value); }
  bool number_unsigned(std::uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*spelling*/) { return add(value); }
  bool string(std::string& value) { return add(value); }
  bool binary(Json::binary_t& /*value*/) { return false; }
  bool start_object(std::size_t /*size*/) { return open(); }
  bool start_array(std::size_t /*size*/) { return open(); }

  bool key(std::string& name) {
    if (skipped_ == 0) keys_.push_back(name);
    return true;
  }

  bool end_array() {
    if (skipped_ > 0) return end_skipped();
    const auto first = values_.begin() + starts_.back();
    Json array = Json::array_t(std::make_move_iterator(first), std::make_move_iterator(values_.end()));
    return close(std::move(array));
  }

  bool end_object() {
    if (skipped_ > 0) return end_skipped();
    const std::ptrdiff_t count = std::ssize(values_) - starts_.back();
    if (strict_) refuse_equal_keys(count);
    Json object = Json::object();
    auto& members = object.get_ref<Json::object_t&>();
    // With room for what the shim adds: to grow, an ordered object copies every member and all below it.
    members.reserve(starts_.size() <= 3 ? count + 1 : count);
    for (std::ptrdiff_t back = count; back > 0; --back) {
      members.emplace_back(std::move(keys_.end()[-back]), std::move(values_.end()[-back]));
    }
    keys_.resize(keys_.size() - count);
    return close(std::move(object));
  }

  bool parse_error(std::size_t /*position*/, const std::string& /*token*/, const Json::exception& error) {
    if (!strict_) return false;
    std::string_view reason = error.what();
    take_field(reason, ' ');  // the library's error number
    fail("{} is not valid JSON: {}", printable(name_), printable(reason.substr(0, 200)));
  }

  Json take() { return std::move(values_.front()); }

 private:
  // An engine turns each byte that is not UTF-8 into U+FFFD, which can make two of a user's keys equal. Both are kept.
  void refuse_equal_keys(std::ptrdiff_t count) {
    sorted_.assign(keys_.end() - count, keys_.end());
    std::ranges::sort(sorted_);
    const auto twice = std::ranges::adjacent_find(
        sorted_, [](std::string_view one, std::string_view other) { return one == other && !contains(one, "\uFFFD"); });
    if (twice != sorted_.end()) fail("{} has the key {} twice in one object", printable(name_), quote(*twice));
  }

  bool add(Json value) {
    if (skipped_ == 0) values_.push_back(std::move(value));
    return true;
  }

  bool end_skipped() {
    --skipped_;
    return add(nullptr);
  }

  bool open() {
    if (starts_.size() == kDeepestNesting) {
      if (strict_) fail("{} nests deeper than {} levels", printable(name_), kDeepestNesting);
      ++skipped_;
      return true;
    }
    starts_.push_back(std::ssize(values_));
    return true;
  }

  bool close(Json value) {
    values_.resize(starts_.back());
    starts_.pop_back();
    return add(std::move(value));
  }

  std::string_view name_;
  bool strict_;
  // How many levels below the deepest that is kept.
  std::size_t skipped_ = 0;
  std::vector<Json> values_;
  std::vector<std::string> keys_;
  std::vector<std::ptrdiff_t> starts_;
  std::vector<std::string_view> sorted_;
};

}  // namespace

Json parse_json(std::string_view text, std::string_view name) {
  // The library takes a NUL for the end of the input, and would drop what follows.
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    const std::string_view before = text.substr(0, nul);
    fail("{} is not valid JSON: a NUL byte at line {}, column {}; save it as UTF-8", printable(name),
         std::ranges::count(before, '\n') + 1, nul - before.rfind('\n'));
  }
  TreeBuilder builder(name, true);
  Json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return builder.take();
}

std::optional<Json> parse_json_loosely(std::string_view text) {
  std::string clean = parse_json(dump_json(text), "").get<std::string>();
  // Half of a surrogate pair becomes some other character.
  for (std::size_t at = 0; (at = clean.find('\\', at)) != std::string::npos; at += 2) {
    if (lower_case(std::string_view(clean).substr(at, 3)) == "\\ud") clean[at + 2] = 'e';
  }
  TreeBuilder builder("", false);
  constexpr bool to_the_end = false;
  constexpr bool with_comments = true;
  if (!Json::sax_parse(clean.c_str(), clean.c_str() + clean.size(), &builder, Json::input_format_t::json, to_the_end,
                       with_comments)) {
    return std::nullopt;
  }
  return builder.take();
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

const Json& member(const Json& object, std::string_view key) {
  static const Json absent;
  if (!object.is_object()) return absent;
  for (const auto& [name, value] : object.get_ref<const Json::object_t&>()) {
    if (name == key) return value;
  }
  return absent;
}

std::string_view text_member(const Json& object, std::string_view key) {
  const Json& value = member(object, key);
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : std::string_view();
}

}  // namespace rocport::core
