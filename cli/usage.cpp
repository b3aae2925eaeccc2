#include "cli/commands.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "usage/report_text.hpp"

namespace rocport::cli {
namespace {

struct UsageOptions {
  std::vector<std::string> ledgers;
  std::string from;
  std::string to;
  std::string by = "container";
  std::string prices;
  std::int64_t decimals = 2;
  std::string format = "table";
};

int report_usage(const UsageOptions& options) {
  usage::ReportRequest request{.ledgers = options.ledgers,
                               .period = usage::parse_period(options.from, options.to),
                               .by = options.by,
                               .decimals = static_cast<unsigned>(options.decimals)};
  if (request.ledgers.empty()) request.ledgers = {HostPaths().ledger()};
  if (!options.prices.empty()) request.prices = usage::parse_prices(read_file(options.prices, kMiB), options.prices);
  const usage::UsageReport report = usage::make_report(request);
  const auto text_of = options.format == "json"  ? usage::report_json
                       : options.format == "csv" ? usage::report_csv
                                                 : usage::report_table;
  print(text_of(report, request));
  if (report.unseen_ends > 0) {
    log_event("holdings that ended while the agent, the kubelet or the host was down count until last seen: {}",
              report.unseen_ends);
  }
  return 0;
}

void define_usage(Command& command) {
  auto& options = command.make_options<UsageOptions>();
  command.option("ledgers", options.ledgers, "Ledger files, of any nodes (default: this host's)");
  command.option("--from", options.from, "Start of the period: 2026-03, 2026-03-01 or 2026-03-01T08:30+01:00");
  command.option("--to", options.to, "End of the period, not included. Times with no offset are UTC");
  command.choice("--by", options.by, usage::groupings(), "One line for each of these");
  command.option("--prices", options.prices, "CSV file of GPU models and their hourly prices");
  command.option("--decimals", options.decimals, 0, 9, "Decimals to which each line's cost is rounded");
  command.choice("--format", options.format, {"table", "csv", "json"}, "Output format");
  command.action([&options] { return report_usage(options); });
}

const CommandRegistration kUsage("usage", "Report GPU-hours and their cost from the ledger", define_usage);

}  // namespace
}  // namespace rocport::cli
