#pragma once

#include <cstdint>
#include <string>

namespace rocport::inline core {

// Milliseconds since 1970 as "2026-03-01T07:30:00Z", with a fraction only if there is one.
std::string utc_text(std::int64_t milliseconds);

// The present second.
std::string utc_now();

}  // namespace rocport::core
