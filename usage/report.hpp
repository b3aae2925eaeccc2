#pragma once

#include <optional>
#include <string>
#include <vector>

#include "usage/decimal.hpp"
#include "usage/period.hpp"
#include "usage/prices.hpp"

namespace rocport::usage {

struct ReportRequest {
  std::vector<std::string> ledgers;
  Period period;
  // One of groupings().
  std::string by;
  std::optional<PriceList> prices;
  // Of costs.
  unsigned decimals = 2;
};

// Each figure is rounded once, from an exact sum. A share or a partition counts as its fraction of the physical GPU.
struct ReportLine {
  // One for each of UsageReport::columns, each followed by a zero byte.
  std::string names;
  std::uint64_t holdings = 0;
  std::uint64_t gpu_milliseconds = 0;
  std::uint64_t gpu_microhours = 0;
  // In units of the last decimal.
  Wide cost = 0;
};

struct UsageReport {
  std::vector<std::string> columns;
  // In the order of their names.
  std::vector<ReportLine> lines;
  // Its cost is the sum of the lines' costs, as on an invoice.
  ReportLine total;
  // Holdings that count until they were last seen, because nobody saw them end.
  std::uint64_t unseen_ends = 0;
};

std::vector<std::string> groupings();

// A ledger that cannot be read, or a model that was used and has no price, is an error: there is no partial bill.
UsageReport make_report(const ReportRequest& request);

}  // namespace rocport::usage
