#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace rocport::usage {

// Milliseconds since 1970. It includes its start and not its end, so that periods that meet count nothing twice.
struct Period {
  std::optional<std::int64_t> from_ms;
  std::optional<std::int64_t> to_ms;
};

// Each is empty, or the start of "2026-03-01T08:30:00.250+01:00", from the month on. With no offset it is UTC.
// Anything else is a UsageError.
Period parse_period(std::string_view from, std::string_view to);

}  // namespace rocport::usage
