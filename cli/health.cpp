#include <unistd.h>

#include "cli/cards.hpp"
#include "cli/commands.hpp"
#include "core/holdings/health_records.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "node/monitor.hpp"

namespace rocport::cli {
namespace {

struct HealthOptions {
  bool json = false;
  std::string gpus;
};

// A card's counts, over all its blocks. Nothing where it has no such counter.
struct ErrorTotals {
  std::optional<std::uint64_t> uncorrected;
  std::optional<std::uint64_t> accepted;
  std::optional<std::uint64_t> deferred;
  std::optional<std::uint64_t> corrected;
};

ErrorTotals totals_of(const CardSigns& signs) {
  ErrorTotals totals;
  const auto add = [](std::optional<std::uint64_t>& total, std::optional<std::uint64_t> count) {
    if (count) total = total.value_or(0) + *count;
  };
  for (const auto& [file, errors] : signs.errors.blocks) {
    add(totals.uncorrected, errors.uncorrected);
    add(totals.deferred, errors.deferred);
    add(totals.corrected, errors.corrected);
  }
  for (const auto& [file, count] : signs.accepted) add(totals.accepted, count);
  return totals;
}

// By address. A card is as its worst GPU, since a partition can vanish alone.
std::map<std::string, Health> health_by_card(const node::NodeSnapshot& node) {
  std::map<std::string, Health> cards = node.cards;
  for (const node::GpuStatus& each : node.gpus) {
    if (!each.health.healthy()) cards[each.gpu.pci_address] = each.health;
  }
  return cards;
}

std::string count_text(std::optional<std::uint64_t> count) {
  return count ? std::to_string(*count) : "-";
}

void show_health(bool as_json) {
  node::NodeSnapshot node = node::NodeMonitor(HostPaths()).look_once(node::NodeMonitor::Checks::health);
  Json json;
  json["cards"] = Json::array();
  std::vector<std::vector<std::string>> rows = {
      {"CARD", "FAULT", "UNCORRECTED", "ACCEPTED", "DEFERRED", "CORRECTED", "BAD PAGES"}};
  std::string reasons;
  for (const auto& [address, health] : health_by_card(node)) {
    const CardSigns& signs = node.signs[address];
    const ErrorTotals totals = totals_of(signs);
    rows.push_back({address, std::string(fault_name(health.fault)), count_text(totals.uncorrected),
                    count_text(totals.accepted), count_text(totals.deferred), count_text(totals.corrected),
                    count_text(signs.errors.bad_pages)});
    if (!health.healthy()) reasons += fmt::format("{}: {}\n", address, printable(health.reason));
    Json& entry = json["cards"].emplace_back();
    entry["pci_address"] = address;
    entry["fault"] = fault_name(health.fault);
    entry["reason"] = or_null(health.reason);
    entry["uncorrected_errors"] = or_null(totals.uncorrected);
    entry["accepted_errors"] = or_null(totals.accepted);
    entry["deferred_errors"] = or_null(totals.deferred);
    entry["corrected_errors"] = or_null(totals.corrected);
    entry["bad_pages"] = or_null(signs.errors.bad_pages);
  }
  if (as_json) return print(dump_json(json, 2) + "\n");
  print(rows.size() > 1 ? aligned_table(rows) + reasons : fmt::format("No GPU: {}\n", why_no_gpus(node.inventory)));
}

void accept_counts(const std::string& selector) {
  if (geteuid() != 0) fail("only root can accept errors; run it with sudo");
  const HostPaths paths;
  node::NodeSnapshot node = node::NodeMonitor(paths).look_once(node::NodeMonitor::Checks::health);
  const std::set<std::string> cards = cards_meant_by(selector, node.inventory);
  for (const std::string& address : cards) {
    if (node.signs[address].answers.error == 0) continue;
    fail("{} does not answer, so its counts are not known; see `rocport health`", address);
  }
  for (const std::string& address : cards) {
    const CardSigns& signs = node.signs[address];
    accept_errors(paths, address, signs.errors);
    const std::uint64_t count = totals_of(signs).uncorrected.value_or(0);
    print(count == 0 ? fmt::format("{} has no uncorrectable errors to accept.\n", address)
                     : fmt::format("Accepted {} uncorrectable errors of {}. One more makes it unhealthy again.\n",
                                   count, address));
  }
}

}  // namespace

void define_health(CLI::App& command) {
  static HealthOptions options;
  command.add_flag("--json", options.json, "Print JSON");
  CLI::App& accept = *command.add_subcommand("accept", "Take a card's present counts of errors as no fault");
  accept.add_option("GPU", options.gpus, "An index, PCI address or name, or a comma list of them")->required();
  accept.callback([] { accept_counts(options.gpus); });
  command.callback([&command] {
    if (command.get_subcommands().empty()) show_health(options.json);
    // Otherwise run_program() would take the lack of a subcommand for wrong usage.
    throw CLI::RuntimeError(0);
  });
}

}  // namespace rocport::cli
