#include "core/grant/id_map.hpp"

#include "core/sys/text.hpp"

namespace rocport::inline core {

IdMap::IdMap(std::string_view text) {
  const auto take_number = [](std::string_view& line) {
    line = trim(line);
    return parse_number(take_field(line, ' ')).value_or(0);
  };
  ranges_.clear();
  while (!text.empty()) {
    std::string_view line = take_field(text, '\n');
    ranges_.push_back({take_number(line), take_number(line), take_number(line)});
  }
}

std::optional<std::uint32_t> IdMap::outside(std::uint32_t inside) const {
  for (const Range& range : ranges_) {
    if (inside >= range.inside && inside - range.inside < range.count) return range.outside + (inside - range.inside);
  }
  return std::nullopt;
}

std::optional<std::uint32_t> IdMap::inside(std::uint32_t outside) const {
  for (const Range& range : ranges_) {
    if (outside >= range.outside && outside - range.outside < range.count) {
      return range.inside + (outside - range.outside);
    }
  }
  return std::nullopt;
}

}  // namespace rocport::core
