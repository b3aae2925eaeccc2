#include <map>

#include "cli/kubectl/cluster_usage.hpp"
#include "cli/kubectl/overview.hpp"
#include "cli/kubectl/survey.hpp"
#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::cli {
namespace {

struct OverviewOptions {
  std::vector<std::string> nodes;
  std::string selector;
  bool details = false;
  std::string output = "table";
};

void show_overview(const OverviewOptions& options, const std::vector<std::string>& flags) {
  const std::vector<NodeOverview> nodes = survey_cluster(options.nodes, options.selector, flags);
  if (options.output == "json") {
    print(overview_json(nodes));
  } else if (nodes.empty()) {
    log_line("no node reports a GPU");
  } else {
    print(overview_table(nodes, options.details));
  }
}

void define_commands(CLI::App& command) {
  static OverviewOptions options;
  command.add_option("nodes", options.nodes, "Show only these nodes");
  command.add_option("-l,--selector", options.selector, "Show only the nodes with these labels");
  command.add_flag("-d,--details", options.details, "Also list the pods on each GPU");
  command.add_option("-o,--output", options.output, "The form of the output")
      ->capture_default_str()
      ->check(CLI::IsMember({"table", "json"}));

  static ClusterUsageOptions billing;
  CLI::App& usage = *command.add_subcommand("usage", "Report the cluster's GPU-hours and their cost");
  billing.define(usage, "Ledger files to add, as of nodes that have left");
  usage.add_option("--usage-namespace", billing.usage_namespace, "Where the roster is, if no node is left to say");

  static std::map<std::string, std::string> passed_on;
  for (const char* flag :
       {"--kubeconfig", "--context", "--cluster", "--user", "--server", "--as", "--request-timeout"}) {
    for (CLI::App* each : {&command, &usage}) each->add_option(flag, passed_on[flag], "Passed on to kubectl");
  }
  command.callback([&usage] {
    std::vector<std::string> flags;
    for (const auto& [flag, value] : passed_on) {
      if (!value.empty()) flags.push_back(fmt::format("{}={}", flag, value));
    }
    if (!usage.parsed()) return show_overview(options, flags);
    if (!options.nodes.empty() || !options.selector.empty()) {
      throw UsageError("a bill is of the whole cluster; use `usage --by node`");
    }
    report_cluster_usage(billing, flags);
  });
}

}  // namespace
}  // namespace rocport::cli

int main(int argc, char** argv) {
  return rocport::run_program({.name = "kubectl-rocport",
                               .description = "Shows what is allocated and what is free on the cluster's AMD GPUs",
                               .runs_alone = true},
                              argc, argv, rocport::cli::define_commands);
}
