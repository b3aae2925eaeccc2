#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rocport::kube {

// A whole quantity as the API server spells it: "16Gi", "1k" or "12e3". Nothing for other text, or above 64 bits.
std::optional<std::uint64_t> parse_quantity(std::string_view text);

}  // namespace rocport::kube
