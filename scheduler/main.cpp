#include <malloc.h>

#include "core/sys/command_line.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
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

int run_extender(const ExtenderOptions& options) {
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
  kube::ApiClient api(kube::find_api_access(options.kubeconfig));
  node::confine_service();

  Cluster cluster;
  const Informers informers(api, cluster, std::chrono::seconds(options.resync_seconds));
  const Strategy policy = options.policy == "spread" ? Strategy::kSpread : Strategy::kBinpack;
  const http::HttpServer server(listener, extender_routes(api, cluster, informers, policy), tls);
  log_event("serving on {}://{}", tls ? "https" : "http", listener.address);
  service.announce_ready();
  while (service.wait(std::chrono::hours(1))) {
  }
  // First, or the server would wait for bindings that wait for the API server.
  api.stop();
  return 0;
}

void define_extender(Command& command) {
  auto& options = command.make_options<ExtenderOptions>();
  command.option("--listen", options.listen, "ADDRESS:PORT to serve on; any but loopback needs TLS");
  command.option("--kubeconfig", options.kubeconfig, "How to reach the API server, if not as a pod");
  command.choice("--policy", options.policy, {"binpack", "spread"}, "Prefer nodes by their fuller or emptier GPU");
  command.option("--resync", options.resync_seconds, 1, 86400, "Seconds between full lists of nodes and pods");
  command.option("--tls-cert", options.certificate, "The server's certificate, as a PEM file");
  command.option("--tls-key", options.key, "Its key");
  command.option("--client-ca", options.client_authority, "The authority of the scheduler's client certificate");
  command.action([&options] { return run_extender(options); });
}

}  // namespace
}  // namespace rocport::scheduler

int main(int argc, char** argv) {
  return rocport::run_program({"rocport-scheduler", "Keeps pods off nodes where no single GPU holds their share"}, argc,
                              argv, rocport::scheduler::define_extender);
}
