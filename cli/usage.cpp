#include "cli/commands.hpp"
#include "usage/ledger_set.hpp"
#include "usage/options.hpp"

namespace rocport::cli {
namespace {

void report_usage(const usage::UsageOptions& options) {
  usage::UsageReport report(options.request());
  usage::Coverage coverage;
  usage::LedgerSet(options.ledgers.empty() ? std::vector{HostPaths().ledger()} : options.ledgers)
      .scan(report.request(), report.tallies(), coverage);
  report.finish();
  usage::print_report(report, options.form, coverage.unseen_ends,
                      usage::find_lapses(coverage, report.request().period, options.tolerance()), false);
}

}  // namespace

void define_usage(CLI::App& command) {
  static usage::UsageOptions options;
  options.define(command, "Ledger files, of any nodes (default: this host's)");
  command.callback([] { report_usage(options); });
}

}  // namespace rocport::cli
