#include "core/host/kfd_properties.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

KfdProperties::KfdProperties(std::string_view text) {
  lines_.reserve(48);
  while (!text.empty()) lines_.push_back(take_field(text, '\n'));
}

std::optional<std::uint64_t> KfdProperties::find(std::string_view key) const {
  for (const std::string_view line : lines_) {
    if (line.size() > key.size() && line[key.size()] == ' ' && line[0] == key[0] && line.starts_with(key)) {
      return parse_number(trim(line.substr(key.size() + 1)));
    }
  }
  return std::nullopt;
}

std::optional<std::uint64_t> kfd_property(std::string_view properties, std::string_view key) {
  return KfdProperties(properties).find(key);
}

std::string gfx_target_name(std::uint64_t version) {
  return version == 0 ? "" : fmt::format("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
}

std::vector<unsigned> numbered_entries(const std::string& folder, std::string_view prefix) {
  std::vector<unsigned> numbers;
  visit_directory(folder, AT_FDCWD, [&](std::string_view name) {
    if (const auto number = number_after(prefix, name)) numbers.push_back(*number);
  });
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace rocport::core
