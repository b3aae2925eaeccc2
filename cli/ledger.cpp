#include "cli/commands.hpp"
#include "core/holdings/holding_file.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"
#include "usage/archive.hpp"
#include "usage/period.hpp"

namespace rocport::cli {
namespace {

struct LedgerOptions {
  std::string ledger = HostPaths().ledger();
  std::string target;
  std::string node;
  std::string before;
  bool dry_run = false;
};

void prune(const LedgerOptions& options) {
  const std::optional<std::int64_t> before_ms = usage::parse_time("--before", options.before);
  if (!before_ms || *before_ms > read_clocks().wall_ms) {
    throw UsageError(fmt::format("--before {} is not a time in the past", quote(options.before)));
  }
  const std::int64_t rows = usage::prune_ledger(options.ledger, *before_ms, options.dry_run);
  print(fmt::format("{} {} rows that ended by {}\n", options.dry_run ? "Would delete" : "Deleted", rows,
                    utc_text(*before_ms)));
}

}  // namespace

void define_ledger(CLI::App& command) {
  static LedgerOptions options;
  command.require_subcommand(0, 1);
  CLI::App& exporting = *command.add_subcommand("export", "Write a consistent copy, which `usage` can read");
  exporting.add_option("file", options.target, "A new file, or - for standard output")->required();
  exporting.add_option("--node", options.node, "The node of a version 1 ledger that is named after a pod");
  exporting.callback([] { usage::export_ledger(options.ledger, options.target, options.node); });
  CLI::App& pruning = *command.add_subcommand("prune", "Delete what ended before a time; export first");
  pruning.add_option("--before", options.before, "As usage's --from: 2026-03 keeps March and all after it")->required();
  pruning.add_flag("--dry-run", options.dry_run, "Only say how much would go");
  pruning.callback([] { prune(options); });
  for (CLI::App* each : {&exporting, &pruning}) {
    each->add_option("--ledger", options.ledger, "The ledger")->capture_default_str();
  }
}

}  // namespace rocport::cli
