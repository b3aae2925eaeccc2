#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace rocport::usage {

// Milliseconds since 1970. It includes its start and not its end, so that periods that meet count nothing twice.
struct Period {
  std::optional<std::int64_t> from_ms;
  std::optional<std::int64_t> to_ms;

  std::int64_t start() const { return from_ms.value_or(std::numeric_limits<std::int64_t>::min()); }
  std::int64_t end() const { return to_ms.value_or(std::numeric_limits<std::int64_t>::max()); }
};

constexpr std::int64_t kDayMs = 86'400'000;

// A calendar month in UTC, named as "2026-03".
struct Month {
  std::string name;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
};

Month month_of(std::int64_t milliseconds);

// As each end of a period. `option` is for the message.
std::optional<std::int64_t> parse_time(std::string_view option, std::string_view text);

// Each is empty, or the start of "2026-03-01T08:30:00.250+01:00", from the month on. With no offset it is UTC.
// Anything else is a UsageError.
Period parse_period(std::string_view from, std::string_view to);

}  // namespace rocport::usage
