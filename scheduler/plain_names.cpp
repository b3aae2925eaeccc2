#include "scheduler/plain_names.hpp"

#include <algorithm>

#include "core/sys/json.hpp"

namespace rocport::scheduler {
namespace {

bool needs_no_escape(std::string_view name) {
  return std::ranges::all_of(
      name, [](char letter) { return letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\'; });
}

}  // namespace

std::optional<std::vector<std::string>> read_plain_names(std::string_view list) {
  std::vector<std::string> names;
  for (std::string_view opening = "[\""; list.starts_with(opening); opening = ",\"") {
    list.remove_prefix(opening.size());
    const std::size_t end = list.find('"');
    if (end == std::string_view::npos || !needs_no_escape(list.substr(0, end))) break;
    names.emplace_back(list.substr(0, end));
    list.remove_prefix(end + 1);
    if (list == "]") return names;
  }
  return std::nullopt;
}

void append_name(std::string& text, std::string_view name) {
  if (needs_no_escape(name)) {
    text += '"';
    text += name;
    text += '"';
  } else {
    text += dump_json(name);
  }
}

}  // namespace rocport::scheduler
