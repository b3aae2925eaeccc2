#pragma once

#include <optional>
#include <string>
#include <vector>

#include "usage/report.hpp"

namespace rocport::usage {

struct ReportForm {
  // "table", "csv" or "json".
  std::string format = "table";
  // Every column, also one that has no value. CSV needs it for any but its fixed ones.
  bool wide = false;
};

// Prints a finished report, a line at a time, and tells on standard error what its figures leave out.
// `checked` says that `lapses` are all that there are, so that JSON can vouch for the report.
void print_report(const UsageReport& report, const ReportForm& form, std::uint64_t unseen_ends,
                  const std::vector<Lapse>& lapses, bool checked);

}  // namespace rocport::usage
