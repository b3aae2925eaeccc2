#include <algorithm>
#include <map>
#include <set>

#include "cli/kubectl/cluster_usage.hpp"
#include "cli/kubectl/kubectl.hpp"
#include "cli/kubectl/overview.hpp"
#include "core/sys/command_line.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "kube/api/client.hpp"

namespace rocport::cli {
namespace {

struct OverviewOptions {
  std::vector<std::string> nodes;
  std::string selector;
  bool details = false;
  std::string output = "table";
};

using Getter = std::function<Json(const std::string& path)>;

// kubectl does not tell why a request has failed, and most often it is a cluster without DRA.
std::set<std::string> try_nodes_with_dra(const std::vector<std::string>& flags) {
  try {
    return nodes_with_dra_gpus([&](const std::string& path) { return kubectl_get(flags, path, true); });
  } catch (const Error&) {
    return {};
  }
}

constexpr std::string_view kNoReport =
    "it offers GPUs but reports none; run rocport-agent there, with access to the API server";

// `others` gets the names of those that show no sign of a GPU.
void add_node(const Json& node, std::vector<NodeOverview>& nodes, std::set<std::string>& others) {
  const std::string name(text_member(member(node, "metadata"), "name"));
  try {
    kube::NodeReport report = kube::report_of_node(node);
    if (!report.gpus.empty()) {
      nodes.push_back({name, member(member(node, "spec"), "unschedulable") != true, std::move(report)});
    } else if (offers_gpus(node)) {
      fail("{}", kNoReport);
    } else {
      others.insert(name);
    }
  } catch (const Error& error) {
    log_event("node {} is left out: {}", quote(name), error.what());
  }
}

std::vector<NodeOverview> read_nodes(const Getter& get, const OverviewOptions& options, std::set<std::string>& others) {
  std::vector<NodeOverview> nodes;
  if (options.nodes.empty()) {
    kube::list_in_pages(get, "/api/v1/nodes?labelSelector=" + kube::url_encoded(options.selector),
                        [&](const Json& node) { add_node(node, nodes, others); });
  } else if (!options.selector.empty()) {
    throw UsageError("give node names or --selector, not both");
  }
  std::set<std::string> names;
  for (const std::string& name : options.nodes) {
    names.insert(name.starts_with("node/") ? name.substr(name.find('/') + 1) : name);
  }
  for (const std::string& name : names) add_node(get("/api/v1/nodes/" + kube::url_encoded(name)), nodes, others);
  return nodes;
}

// The reports may lack init containers' shares, which the pods' specs always show.
void count_pods(const Getter& get, std::vector<NodeOverview>& nodes) {
  std::map<std::string, std::vector<scheduler::SharingPod>> pods_by_node;
  for (const NodeOverview& node : nodes) {
    if (std::ranges::any_of(node.report.gpus, &kube::ReportedGpu::shared)) pods_by_node[node.name] = {};
  }
  if (pods_by_node.empty()) return;
  try {
    kube::list_in_pages(get, scheduler::live_pods_path(pods_by_node.size() == 1 ? pods_by_node.begin()->first : ""),
                        [&](const Json& item) {
                          scheduler::SharingPod pod = scheduler::read_pod(item);
                          if (!pod.demands.empty()) pods_by_node[pod.node].push_back(std::move(pod));
                        });
  } catch (const Error& error) {
    log_event("{}; shares are as the nodes report them, without init containers'", error.what());
    return;
  }
  for (NodeOverview& node : nodes) count_by_demands(node, pods_by_node[node.name]);
}

void show_overview(const OverviewOptions& options, const std::vector<std::string>& flags) {
  const Getter get = [&](const std::string& path) { return kubectl_get(flags, path); };
  std::set<std::string> others;
  std::vector<NodeOverview> nodes = read_nodes(get, options, others);
  for (const std::string& name : others.empty() ? others : try_nodes_with_dra(flags)) {
    if (others.contains(name)) log_event("node {} is left out: {}", quote(name), kNoReport);
  }
  count_pods(get, nodes);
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
