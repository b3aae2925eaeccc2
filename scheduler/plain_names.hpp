#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// JSON for node names, which in a real cluster need no escapes. The scheduler waits while every name goes to the
// extender twice for each pod, and the JSON library would take most of that time.
namespace rocport::scheduler {

// The strings of a list such as ["a","b"]. Nothing if it is empty, has an escape or spacing, or is no such list.
std::optional<std::vector<std::string>> read_plain_names(std::string_view list);

// As a JSON string, whatever is in it.
void append_name(std::string& text, std::string_view name);

}  // namespace rocport::scheduler
