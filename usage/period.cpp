#include "usage/period.hpp"

#include <algorithm>
#include <chrono>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

// strptime would take 31 February, and a year of two digits.
class TimeReader {
 public:
  explicit TimeReader(std::string_view text) : rest_(text) {}

  std::optional<std::int64_t> read() {
    const int year = number(4, 9999);
    valid_ &= skip("-");
    const unsigned month = number(2, 12);
    const unsigned day = skip("-") ? number(2, 31) : 1;
    const std::chrono::year_month_day date{std::chrono::year(year), std::chrono::month(month), std::chrono::day(day)};
    std::int64_t milliseconds = 0;
    if (skip("Tt ")) milliseconds = time_of_day();
    milliseconds -= offset();
    if (!valid_ || !rest_.empty() || !date.ok()) return std::nullopt;
    return std::chrono::sys_time<std::chrono::milliseconds>(std::chrono::sys_days(date)).time_since_epoch().count() +
           milliseconds;
  }

 private:
  std::int64_t time_of_day() {
    std::int64_t seconds = number(2, 23) * 3600L;
    valid_ &= skip(":");
    seconds += number(2, 59) * 60L;
    if (skip(":")) seconds += number(2, 59);
    std::int64_t milliseconds = seconds * 1000;
    if (skip(".,")) {
      for (std::int64_t weight = 100; !rest_.empty() && std::isdigit(rest_.front() & 0xff) != 0; weight /= 10) {
        milliseconds += number(1, 9) * weight;
      }
    }
    return milliseconds;
  }

  std::int64_t offset() {
    const std::int64_t sign = rest_.starts_with('-') ? -1 : 1;
    if (skip("Zz") || !skip("+-")) return 0;
    std::int64_t minutes = number(2, 23) * 60L;
    if (skip(":") || !rest_.empty()) minutes += number(2, 59);
    return sign * minutes * 60'000;
  }

  bool skip(std::string_view any_of) {
    if (rest_.empty() || any_of.find(rest_.front()) == std::string_view::npos) return false;
    rest_.remove_prefix(1);
    return true;
  }

  int number(std::size_t digits, unsigned highest) {
    const std::optional<unsigned> value = parse_number<unsigned>(rest_.substr(0, digits));
    valid_ &= rest_.size() >= digits && value && *value <= highest;
    rest_.remove_prefix(std::min(digits, rest_.size()));
    return static_cast<int>(value.value_or(0));
  }

  std::string_view rest_;
  bool valid_ = true;
};

}  // namespace

Month month_of(std::int64_t milliseconds) {
  using Time = std::chrono::sys_time<std::chrono::milliseconds>;
  const std::chrono::year_month_day day(
      std::chrono::floor<std::chrono::days>(Time(std::chrono::milliseconds(milliseconds))));
  const std::chrono::year_month month = day.year() / day.month();
  const auto start_of = [](std::chrono::year_month which) {
    return Time(std::chrono::sys_days(which / 1)).time_since_epoch().count();
  };
  return {fmt::format("{:04}-{:02}", static_cast<int>(day.year()), static_cast<unsigned>(day.month())), start_of(month),
          start_of(month + std::chrono::months(1))};
}

std::optional<std::int64_t> parse_time(std::string_view option, std::string_view text) {
  if (text.empty()) return std::nullopt;
  if (const std::optional<std::int64_t> time = TimeReader(trim(text)).read()) return time;
  throw UsageError(fmt::format("{} {} is not a time; write it as 2026-03, 2026-03-01 or 2026-03-01T08:30:00+01:00",
                               option, quote(text)));
}

Period parse_period(std::string_view from, std::string_view to) {
  const Period period{parse_time("--from", from), parse_time("--to", to)};
  if (period.from_ms && period.to_ms && *period.from_ms >= *period.to_ms) {
    throw UsageError(
        fmt::format("--to {} is not after --from {}; the period ends where --to begins", quote(to), quote(from)));
  }
  return period;
}

}  // namespace rocport::usage
