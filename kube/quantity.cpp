#include "kube/quantity.hpp"

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::kube {

std::optional<std::uint64_t> parse_quantity(std::string_view text) {
  const std::size_t end = std::min(text.find_first_not_of("0123456789"), text.size());
  const std::string_view suffix = text.substr(end);
  std::optional<std::uint64_t> value = parse_number(text.substr(0, end));
  if (!value || suffix.empty()) return value;

  const bool binary = suffix.substr(1) == "i";
  const std::size_t prefix = std::string_view(binary ? "KMGTPE" : "kMGTPE").find(suffix.front());
  const bool is_prefix = prefix != std::string_view::npos && (binary || suffix.size() == 1);
  const std::optional<unsigned> powers = is_prefix ? prefix + 1 : number_after("e", suffix);
  if (!powers || *powers > 64) return std::nullopt;
  const std::uint64_t decimal_base = is_prefix ? 1000 : 10;
  for (unsigned power = 0; power < *powers; ++power) {
    if (__builtin_mul_overflow(*value, binary ? 1024 : decimal_base, &*value)) return std::nullopt;
  }
  return value;
}

}  // namespace rocport::kube
