#include "dra/daemon.hpp"

#include <malloc.h>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "dra/driver.hpp"
#include "http/server.hpp"
#include "kube/api/login.hpp"
#include "node/daemon/kubeconfig.hpp"
#include "node/daemon/service.hpp"

namespace rocport::dra {
namespace {

// Nothing until a kubelet has run.
std::optional<std::string> find_root(const DraOptions& options) {
  if (!options.kubelet_root.empty()) return options.kubelet_root;
  const std::vector<std::string> roots = kube::known_kubelet_roots();
  if (auto root = kube::find_kubelet_root(roots)) return root;
  const auto found =
      std::ranges::find_if(roots, [](const auto& root) { return status_of(root + "/plugins_registry").has_value(); });
  return found != roots.end() ? std::optional(*found) : std::nullopt;
}

// On a node that has never offered its GPUs by DRA, only the settings are read, and nothing is written. Nothing means
// that the driver is needed.
std::optional<DriverStatus> why_idle(const DraOptions& options, const std::optional<std::string>& root) try {
  if (root && status_of(kube::prepared_claims_folder(*root))) return std::nullopt;
  if (read_settings(options.paths.settings).kubernetes != KubernetesApi::dra) {
    return DriverStatus{std::string("Standing by: ") + kNotChosen};
  }
  if (!root) {
    return DriverStatus{"Waiting for a kubelet; if its root folder is unusual, give that as --kubelet-dir", false};
  }
  make_directories(kube::prepared_claims_folder(*root));
  return std::nullopt;
} catch (const Error& error) {
  return DriverStatus{error.what(), false};
}

class StatusBoard {
 public:
  explicit StatusBoard(const node::Service& service) : service_(service) {}

  void show(DriverStatus status) {
    const std::scoped_lock lock(mutex_);
    if (status.line != status_.line) {
      log_line(status.line);
      service_.announce_status(status.line);
    }
    status_ = std::move(status);
  }

  http::HttpResponse health() const {
    constexpr unsigned unavailable = 503;
    const std::scoped_lock lock(mutex_);
    return {.status = status_.is_good ? 200 : unavailable, .body = printable(status_.line) + "\n"};
  }

 private:
  const node::Service& service_;
  mutable std::mutex mutex_;
  DriverStatus status_{"Starting", false};
};

}  // namespace

void run_driver(const DraOptions& options) {
  // Each call has a thread, and with a heap for each, every one would keep a claim's worth of memory.
  mallopt(M_ARENA_MAX, 1);
  node::Service service;
  const auto listener = options.listen.empty() ? std::nullopt : std::optional(http::listen_on(options.listen));
  const std::string kubeconfig = node::kubeconfig_path(options.kubeconfig);
  const auto login = std::make_shared<kube::Login>(kubeconfig, node::confine_helper);
  node::confine_service();
  const AccessReader read_access = [&] {
    const bool in_pod =
        options.kubeconfig.empty() && !status_of(kubeconfig) && getenv("KUBERNETES_SERVICE_HOST") != nullptr;
    kube::ApiAccess access = kube::find_api_access(in_pod ? "" : kubeconfig);
    access.login = login;
    return access;
  };

  StatusBoard board(service);
  std::optional<http::HttpServer> server;
  if (listener) {
    server.emplace(*listener,
                   std::vector<http::HttpRoute>{
                       {"GET", "/healthz", [&](const http::HttpRequest&) { return board.health(); }},
                       {"GET", "/livez", [](const http::HttpRequest&) { return http::HttpResponse{.body = "ok\n"}; }}});
    log_event("serving its health at http://{}/healthz", listener->address);
  }
  std::optional<std::string> root;
  std::optional<Driver> driver;
  bool is_first = true;
  do {
    if (const auto found = find_root(options); found && found != root) {
      driver.reset();
      root = found;
    }
    const std::optional<DriverStatus> idle = driver ? std::nullopt : why_idle(options, root);
    const bool is_needed = !idle || !idle->is_good;
    if (root && is_needed && service.needs_new_sandbox(*root + "/plugins_registry")) return;
    if (root && !idle && !driver) driver.emplace(options, *root, read_access);
    board.show(driver ? driver->step() : idle.value_or(DriverStatus()));
    // The CDI specs are in place now, for the containers that a kubelet ordered after us brings back.
    if (std::exchange(is_first, false)) service.announce_ready();
  } while (service.wait(node::DeviceEvents::kPollInterval, {driver ? driver->descriptor() : -1}));
}

}  // namespace rocport::dra
