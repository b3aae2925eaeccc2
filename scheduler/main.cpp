#include <malloc.h>

#include "core/sys/command_line.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "kube/api/login.hpp"
#include "node/daemon/service.hpp"
#include "scheduler/extender.hpp"

namespace rocport::scheduler {
namespace {

struct ExtenderOptions {
  std::string listen = "127.0.0.1:9410";
  std::string kubeconfig;
  std::string policy = "binpack";
  std::int64_t resync_seconds = 600;
  std::string certificate;
  std::string key;
  std::string client_authority;
};

std::optional<http::ServerTls> read_tls(const ExtenderOptions& options) {
  if (options.certificate.empty() && options.key.empty() && options.client_authority.empty()) return std::nullopt;
  if (options.certificate.empty() || options.key.empty() || options.client_authority.empty()) {
    throw UsageError("--tls-cert, --tls-key and --client-ca go together");
  }
  http::ServerTls tls{read_file(options.certificate, kMiB), read_file(options.key, kMiB),
                      read_file(options.client_authority, kMiB)};
  if (!contains(tls.client_authority, "BEGIN CERTIFICATE")) {
    fail("{} holds no PEM certificate", quote(options.client_authority));
  }
  return tls;
}

void run_extender(const ExtenderOptions& options) {
  // A request's buffers would otherwise go back to the kernel, and be faulted in again for the next.
  mallopt(M_MMAP_THRESHOLD, 2 * kMiB);
  mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
  node::Service service;
  const std::optional<http::ServerTls> tls = read_tls(options);
  const http::Listener listener = http::listen_on(options.listen);
  if (!tls && !listener.loopback) {
    throw UsageError(
        fmt::format("whoever reaches {} could bind pods; listen on loopback, or give --tls-cert, "
                    "--tls-key and --client-ca",
                    listener.address));
  }
  kube::ApiAccess access = kube::find_api_access(options.kubeconfig);
  if (access.plugin) access.login = std::make_shared<kube::Login>(options.kubeconfig, node::confine_helper);
  kube::ApiClient api(access);
  node::confine_service();

  Cluster cluster;
  const Informers informers(api, cluster, std::chrono::seconds(options.resync_seconds));
  const Strategy policy = options.policy == "spread" ? Strategy::kSpread : Strategy::kBinpack;
  Binder binder(api, cluster);
  const http::HttpServer server(listener, extender_routes(binder, cluster, informers, policy), tls);
  log_event("serving on {}://{}", tls ? "https" : "http", listener.address);
  service.announce_ready();
  while (service.wait(std::chrono::hours(1))) {
  }
  // First, or the server would wait for bindings that wait for the API server.
  api.stop();
}

void define_extender(CLI::App& command) {
  static ExtenderOptions options;
  command.add_option("--listen", options.listen, "ADDRESS:PORT to serve on; any but loopback needs TLS")
      ->capture_default_str();
  command.add_option("--kubeconfig", options.kubeconfig, "How to reach the API server, if not as a pod");
  command.add_option("--policy", options.policy, "Prefer nodes by their fuller or emptier GPU")
      ->capture_default_str()
      ->check(CLI::IsMember({"binpack", "spread"}));
  command.add_option("--resync", options.resync_seconds, "Seconds between full lists of nodes and pods")
      ->capture_default_str()
      ->check(CLI::Range(1, 86400));
  command.add_option("--tls-cert", options.certificate, "The server's certificate, as a PEM file");
  command.add_option("--tls-key", options.key, "Its key");
  command.add_option("--client-ca", options.client_authority, "The authority of the scheduler's client certificate");
  command.callback([] { run_extender(options); });
}

}  // namespace
}  // namespace rocport::scheduler

int main(int argc, char** argv) {
  return rocport::run_program({"rocport-scheduler", "Keeps pods off nodes where no single GPU holds their share"}, argc,
                              argv, rocport::scheduler::define_extender);
}
