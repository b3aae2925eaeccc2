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

void report_usage(const UsageOptions& options) {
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
}

}  // namespace

void define_usage(CLI::App& command) {
  static UsageOptions options;
  command.add_option("ledgers", options.ledgers, "Ledger files, of any nodes (default: this host's)");
  command.add_option("--from", options.from, "Start of the period: 2026-03, 2026-03-01 or 2026-03-01T08:30+01:00");
  command.add_option("--to", options.to, "End of the period, not included. Times with no offset are UTC");
  command.add_option("--by", options.by, "One line for each of these")
      ->capture_default_str()
      ->check(CLI::IsMember(usage::groupings()));
  command.add_option("--prices", options.prices, "CSV file of GPU models and their hourly prices");
  command.add_option("--decimals", options.decimals, "Decimals to which each line's cost is rounded")
      ->capture_default_str()
      ->check(CLI::Range(0, 9));
  command.add_option("--format", options.format, "Output format")
      ->capture_default_str()
      ->check(CLI::IsMember({"table", "csv", "json"}));
  command.callback([] { report_usage(options); });
}

}  // namespace rocport::cli
