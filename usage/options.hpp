#pragma once

#include <string>
#include <vector>

#include "core/sys/command_line.hpp"
#include "core/sys/files.hpp"
#include "usage/report_text.hpp"

// The flags that `rocport usage` and `kubectl rocport usage` share.
namespace rocport::usage {

struct UsageOptions {
  std::vector<std::string> ledgers;
  std::string from;
  std::string to;
  std::string by = "container";
  std::string prices;
  std::int64_t decimals = 2;
  ReportForm form;
  std::optional<std::int64_t> max_gap;

  void define(CLI::App& command, const std::string& ledgers_help) {
    command.add_option("ledgers", ledgers, ledgers_help);
    command.add_option("--from", from, "Start of the period: 2026-03, 2026-03-01 or 2026-03-01T08:30+01:00");
    command.add_option("--to", to, "End of the period, not included. Times with no offset are UTC");
    command.add_option("--by", by, "One line for each of these; join several with commas")
        ->capture_default_str()
        ->type_name(std::string("TEXT:") + kGroupingKeys);
    command.add_option("--prices", prices, "CSV file of GPU models and their hourly prices");
    command.add_option("--decimals", decimals, "Decimals to which each line's cost is rounded")
        ->capture_default_str()
        ->check(CLI::Range(0, 9));
    command.add_option("--format", form.format, "Output format")
        ->capture_default_str()
        ->check(CLI::IsMember({"table", "csv", "json"}));
    command.add_flag("--wide", form.wide, "Always show pods, names, how busy the GPUs were, and unusable time");
    command.add_option("--max-gap", max_gap, "Accept gaps in a node's record of up to this many seconds")
        ->check(CLI::Range(0, 1'000'000'000));
  }

  ReportRequest request() const {
    ReportRequest request{{parse_period(from, to), parse_grouping(by)}, {}, static_cast<unsigned>(decimals)};
    if (!prices.empty()) request.prices = parse_prices(read_file(prices, kMiB), prices);
    return request;
  }

  GapTolerance tolerance() const { return max_gap ? GapTolerance{*max_gap * 1000, true} : GapTolerance(); }
};

}  // namespace rocport::usage
