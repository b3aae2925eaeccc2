#include "core/sys/utc.hpp"

#include <fmt/core.h>

#include <array>
#include <ctime>

namespace rocport::inline core {

std::string utc_text(std::int64_t milliseconds) {
  const std::int64_t fraction = (milliseconds % 1000 + 1000) % 1000;
  const std::time_t seconds = (milliseconds - fraction) / 1000;
  std::tm fields{};
  gmtime_r(&seconds, &fields);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%T", &fields);
  return fraction == 0 ? fmt::format("{}Z", text.data()) : fmt::format("{}.{:03}Z", text.data(), fraction);
}

std::string utc_now() {
  return utc_text(std::time(nullptr) * 1000);
}

}  // namespace rocport::core
