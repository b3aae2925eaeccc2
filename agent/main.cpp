#include <malloc.h>
#include <unistd.h>

#include <cstdlib>

#include "agent/agent.hpp"
#include "agent/metrics/exporter.hpp"
#include "agent/usage_route.hpp"
#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "http/server.hpp"
#include "node/daemon/device_events.hpp"
#include "node/daemon/flags.hpp"
#include "node/daemon/service.hpp"

namespace rocport::agent {
namespace {

constexpr std::chrono::milliseconds kTenantInterval{1000};
// The extender waits for each admission onto a shared GPU to show in the Node's annotation.
constexpr std::chrono::milliseconds kSharingInterval{300};
// For what sends no event: health, a ROCm install, a deleted spec.
constexpr std::chrono::seconds kHardwareInterval{3};

http::HttpResponse health_of(const Tasks& tasks) {
  constexpr unsigned unavailable = 503;
  const std::vector<std::string> stalled = tasks.stalled();
  if (stalled.empty()) return {.body = "ok\n"};
  return {.status = unavailable, .body = fmt::format("stalled: {}\n", join(stalled, ", "))};
}

void run_agent(AgentOptions options) {
  if (!options.hook_path.empty() && !options.hook_path.starts_with('/')) {
    throw UsageError("--hook-path must be absolute, as engines run it");
  }
  node::require_node_name(options.node_name);
  // Each connection has a thread, and with a heap for each, every one would keep a scrape's worth of memory.
  mallopt(M_ARENA_MAX, 1);
  node::Service service;
  const http::Listener listener = http::listen_on(options.listen);
  options.port = parse_number<unsigned>(listener.address.substr(listener.address.rfind(':') + 1)).value_or(0);
  options.login = start_login(options);
  const HostPaths paths;
  confine_agent(paths);

  // The migration sorts on disk, and a pod can write nowhere else.
  setenv("SQLITE_TMPDIR", paths.state.c_str(), 0);
  Tasks tasks;
  node::DeviceEvents devices(paths);
  const std::unique_ptr<ClusterLink> cluster = link_to_cluster(options, tasks);
  Agent agent(paths, options, tasks, cluster.get());
  Exporter exporter(paths, tasks);
  agent.follow_hardware();
  exporter.show(agent.follow_tenants());
  std::vector<http::HttpRoute> routes = {
      {"GET", "/metrics", [&](const http::HttpRequest&) { return exporter.scrape(); }},
      {"GET", "/healthz", [&](const http::HttpRequest&) { return health_of(tasks); }},
      {"GET", "/livez", [](const http::HttpRequest&) { return http::HttpResponse{.body = "ok\n"}; }}};
  if (cluster) {
    routes.push_back(usage_route(paths.ledger(), *cluster, [&] { return exporter.latest()->ledger.unwritten; }));
  }
  const http::HttpServer server(listener, std::move(routes));
  log_event("serving metrics at http://{}/metrics", listener.address);
  service.announce_ready();

  auto hardware_due = std::chrono::steady_clock::now() + kHardwareInterval;
  while (service.wait(agent.shares_gpus() ? kSharingInterval : kTenantInterval, {devices.descriptor()})) {
    if (devices.changed() || std::chrono::steady_clock::now() >= hardware_due) {
      agent.follow_hardware();
      hardware_due = std::chrono::steady_clock::now() + kHardwareInterval;
    }
    exporter.show(agent.follow_tenants());
  }
}

void define_agent(CLI::App& command) {
  static AgentOptions options;
  command.add_option("--listen", options.listen, "ADDRESS:PORT for /metrics and /usage; \":PORT\" is every address")
      ->capture_default_str();
  command.add_option("--cdi-spec", options.cdi_spec, "The CDI spec to keep fresh")->capture_default_str();
  command.add_option("--hook-path", options.hook_path,
                     "Where the engines find rocport-hook; it outranks the setting hook_path");
  node::add_cluster_flags(command, options.kubeconfig, options.node_name);
  node::add_kubelet_flag(command, options.kubelet_root);
  command
      .add_option("--usage-namespace", options.usage_namespace,
                  "The namespace of the roster and the service account of `kubectl rocport usage`")
      ->capture_default_str();
  command.add_option("--usage-account", options.usage_account, "That service account")->capture_default_str();
  command.add_option("--pod-name", options.pod_name, "The agent's own pod in that namespace, if it runs in one");
  command
      .add_option("--heartbeat", options.heartbeat_seconds,
                  "Seconds after which the node's report is dated anew, though nothing has changed")
      ->capture_default_str()
      ->check(CLI::Range(1, 3600));
  command.add_option("--feature-file", options.feature_file,
                     "Write the labels here for Node Feature Discovery; else in its standard folder, if that exists");
  command.add_flag("--firmware", options.firmware, "Also label firmware versions, which wakes each GPU once");
  // AMD's labeller turns each kind on by a flag. Here they are always on.
  for (const std::string_view kind : label_kinds()) {
    if (kind != "firmware") command.add_flag(fmt::format("--{}", kind))->group("");
  }
  command.callback([] { run_agent(options); });
}

}  // namespace
}  // namespace rocport::agent

int main(int argc, char** argv) {
  return rocport::run_program(
      {.name = "rocport-agent",
       .description = "Keeps the CDI spec, the node's labels and the ledger, and serves metrics",
       .single_dash_flags = true},
      argc, argv, rocport::agent::define_agent);
}
