#pragma once

#include <string>

#include "usage/report.hpp"

namespace rocport::usage {

std::string report_table(const UsageReport& report, const ReportRequest& request);

// No total, so that every row can be imported. No name can become a spreadsheet's formula.
std::string report_csv(const UsageReport& report, const ReportRequest& request);

// Times and costs are strings, which no reader turns into binary fractions.
std::string report_json(const UsageReport& report, const ReportRequest& request);

}  // namespace rocport::usage
