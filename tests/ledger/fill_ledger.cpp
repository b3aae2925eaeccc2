// fill-ledger PATH NODE: makes a ledger with the product's own writer, from the lines that tests/lab/ledgers.py gives
// it.
#include <unistd.h>

#include "core/sys/fd.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "usage/booking.hpp"
#include "usage/ledger.hpp"

namespace rocport {
namespace {

usage::UsageInterval interval_of_line(std::string_view line, const std::string& node) {
  const auto text = [&] { return std::string(take_field(line, '\x1f')); };
  const auto size = [&] { return parse_number<unsigned>(text()).value_or(0); };
  const auto instant = [&] {
    const std::int64_t milliseconds = parse_number<std::int64_t>(text()).value_or(0);
    return Instant{milliseconds, milliseconds};
  };
  usage::UsageInterval interval{.key = text(),
                                .assignment = {{text(), text(), text(), text()}},
                                .gpu = {text(), "", text(), text(), text(), size(), size()}};
  interval.assignment.portion = usage::portion_of_stored(size());
  interval.since = instant();
  interval.until = instant();
  interval.ending = static_cast<usage::Ending>(size());
  Holder& holder = interval.assignment.holder;
  for (std::string* field :
       {&holder.name, &holder.image, &holder.owner, &interval.labels.of_pod, &interval.labels.of_namespace}) {
    *field = text();
  }
  interval.phases = {{interval.since.steady_ms, node, size() != 0}};
  if (const std::optional<unsigned> busy = parse_number<unsigned>(text())) {
    const std::int64_t length_ms = interval.until.steady_ms - interval.since.steady_ms;
    interval.activity = {length_ms * *busy / 100, length_ms};
  }
  if (const unsigned slices = size()) interval.assignment.portion = Portion::time_slice(slices);
  return interval;
}

void fill_ledger(const std::string& path, const std::string& node) {
  if (!status_of(path)) usage::create_ledger(path, node);
  const std::string input = read_all(STDIN_FILENO, 64 * kMiB, "standard input");
  usage::Bookings bookings;
  for (std::string_view rest = input; !rest.empty();) {
    bookings.intervals.push_back(interval_of_line(take_field(rest, '\x1e'), node));
  }
  const usage::Database ledger(path);
  usage::migrate_ledger(ledger, node);
  usage::write_bookings(ledger, bookings);
}

}  // namespace
}  // namespace rocport

int main(int argc, char** argv) {
  try {
    if (argc != 3) return 2;
    rocport::fill_ledger(argv[1], argv[2]);
  } catch (const std::exception& error) {
    rocport::log_line(error.what());
    return 1;
  }
}
