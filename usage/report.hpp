#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "usage/decimal.hpp"
#include "usage/prices.hpp"
#include "usage/scan.hpp"
#include "usage/sorter.hpp"

namespace rocport::usage {

struct ReportRequest : Query {
  std::optional<PriceList> prices;
  // Of costs.
  unsigned decimals = 2;
};

// Each figure is rounded once, from an exact sum. A share or a partition counts as its fraction of the physical GPU.
struct GpuTime {
  std::uint64_t milliseconds = 0;
  std::uint64_t microhours = 0;
};

struct ReportLine {
  // The grouping's columns, then its details.
  std::vector<std::string> names;
  std::uint64_t holdings = 0;
  GpuTime held;
  // Not part of `held`, and free of charge.
  GpuTime unusable;
  // In tenths of a per cent. Nothing where it was never measured.
  std::optional<std::uint64_t> busy;
  // In units of the last decimal.
  Wide cost = 0;
};

// Whether any line has a value for these.
struct PresentValues {
  bool busy = false;
  bool unusable = false;
  // The grouping's implied columns.
  bool pods = false;
  // As the grouping has them.
  std::array<bool, 3> details{};
};

// Turns figures from any number of ledgers into lines.
class UsageReport {
 public:
  explicit UsageReport(ReportRequest request);

  const ReportRequest& request() const { return request_; }
  Tallies& tallies() { return tallies_; }

  // Call it once all figures are in. A model that was used and has no price is an error.
  void finish();

  const PresentValues& present() const { return present_; }

  // In the order of their names. Returns the total, whose cost is the sum of the lines' costs, as on an invoice.
  ReportLine for_each_line(const std::function<void(const ReportLine&)>& visit) const;

 private:
  struct Sum;

  void store(std::string_view names, const Figures& figures);
  void add(Sum& sum, const Figures& figures) const;

  const ReportRequest request_;
  TallySorter sorter_;
  Tallies tallies_;
  // By a tariff's number. Looked up at first use: a model that nobody held in the period needs no price.
  std::vector<std::optional<std::uint64_t>> hourly_;
  PresentValues present_;
};

}  // namespace rocport::usage
