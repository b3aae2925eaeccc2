#include "usage/report.hpp"

#include <utility>

#include "core/sys/text.hpp"
#include "usage/amount.hpp"

namespace rocport::usage {
namespace {

constexpr std::uint64_t kHourMs = 3'600'000;
// No name, image or owner that is known can be told for all of a line.
constexpr std::string_view kSeveral = "(several)";

GpuTime gpu_time_of(const ExactSum& milliseconds) {
  // A millionth of an hour is 3.6 ms.
  return {checked_narrow(milliseconds.rounded(1)), checked_narrow(milliseconds.rounded(36, 10))};
}

}  // namespace

struct UsageReport::Sum {
  std::uint64_t holdings = 0;
  ExactSum held;
  ExactSum unusable;
  bool has_unusable = false;
  // Milliseconds times hourly prices.
  ExactSum cost;
  Wide busy_ms = 0;
  Wide measured_ms = 0;

  void round_into(ReportLine& line) const {
    line.holdings = holdings;
    line.held = gpu_time_of(held);
    line.unusable = has_unusable ? gpu_time_of(unusable) : GpuTime();
    line.busy.reset();
    if (measured_ms != 0) line.busy = checked_narrow((busy_ms * 1000 + measured_ms / 2) / measured_ms);
  }
};

UsageReport::UsageReport(ReportRequest request)
    : request_(std::move(request)),
      tallies_([this](std::string_view names, const Figures& figures) { store(names, figures); }) {}

void UsageReport::finish() {
  tallies_.flush();
  sorter_.finish();
}

void UsageReport::store(std::string_view names, const Figures& figures) {
  hourly_.resize(tallies_.tariffs().size());
  if (request_.prices && figures.held != 0 && !hourly_[figures.tariff]) {
    const Tariff& tariff = tallies_.tariffs()[figures.tariff];
    hourly_[figures.tariff] = hourly_price(
        *request_.prices, {.model = tariff.model, .device_id = tariff.device_id, .gfx_target = tariff.gfx_target});
  }
  sorter_.add(names, figures);
  present_.busy |= figures.measured_ms != 0;
  present_.unusable |= figures.unusable != 0;
  if (const auto& implied = request_.grouping.implied; !present_.pods && !implied.empty()) {
    std::string_view pod = names;
    take_names(pod, implied.front());
    for (std::size_t count = 0; count < implied.size(); ++count) present_.pods |= !take_field(pod, '\0').empty();
  }
  take_names(names, request_.grouping.columns.size());
  for (std::size_t at = 0; !names.empty(); ++at) present_.details.at(at) |= !take_field(names, '\0').empty();
}

void UsageReport::add(Sum& sum, const Figures& figures) const {
  const std::uint64_t denominator = tallies_.tariffs()[figures.tariff].denominator;
  sum.holdings += figures.holdings;
  sum.held.add(figures.held, denominator);
  sum.has_unusable |= figures.unusable != 0;
  if (figures.unusable != 0) sum.unusable.add(figures.unusable, denominator);
  sum.cost.add(checked_product(figures.held, hourly_[figures.tariff].value_or(0)), denominator);
  sum.busy_ms += figures.busy_ms;
  sum.measured_ms += figures.measured_ms;
}

ReportLine UsageReport::for_each_line(const std::function<void(const ReportLine&)>& visit) const {
  const Grouping& grouping = request_.grouping;
  const Wide cost_unit = Wide{kHourMs} * power_of_ten(kPricePlaces - request_.decimals);
  ReportLine total;
  Sum of_all;
  ReportLine line{std::vector<std::string>(grouping.names())};
  Sum of_line;
  std::string columns;
  const auto end_line = [&] {
    if (columns.empty()) return;
    of_line.round_into(line);
    line.cost = std::exchange(of_line, {}).cost.rounded(cost_unit);
    total.cost = checked_sum(total.cost, line.cost);
    visit(line);
  };
  sorter_.for_each([&](std::string_view names, const Figures& figures) {
    std::string_view details = names;
    if (const std::string_view next = take_names(details, grouping.columns.size()); next != columns) {
      end_line();
      columns = next;
      for (std::string& name : line.names) name = take_field(names, '\0');
    }
    for (std::size_t at = grouping.columns.size(); at < line.names.size(); ++at) {
      const std::string_view detail = take_field(details, '\0');
      if (detail.empty() || detail == line.names[at]) continue;
      // An image may be learnt late, but time with no owner is not the next one's.
      const bool unknown = line.names[at].empty() && grouping.details[at - grouping.columns.size()] != "owner";
      line.names[at] = unknown ? detail : kSeveral;
    }
    add(of_line, figures);
    add(of_all, figures);
  });
  end_line();
  of_all.round_into(total);
  return total;
}

}  // namespace rocport::usage
