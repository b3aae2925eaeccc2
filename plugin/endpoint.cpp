#include "plugin/endpoint.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::plugin {
namespace {

constexpr std::chrono::seconds kPatienceForStream{30};

// AMD's name: amd.com/gpu listens on amd.com_gpu.
std::string socket_name_of(std::string resource) {
  std::ranges::replace(resource, '/', '_');
  return resource;
}

}  // namespace

Endpoint::Endpoint(const std::string& resource, const PluginOptions& options, GrantLog& grants)
    : resource_(resource),
      socket_(options.plugin_folder + "/" + socket_name_of(resource)),
      kubelet_socket_(options.plugin_folder + "/kubelet.sock"),
      server_(options, grants) {}

std::optional<std::string> Endpoint::why_registration_lapsed() const {
  if (!listener_ || !listener_->is_reachable()) return socket_ + " was removed or replaced";
  const ResourceServer::Watch watch = server_.watch();
  if (watch == ResourceServer::Watch::ended) return "the kubelet stopped watching";
  if (watch == ResourceServer::Watch::not_begun && Clock::now() - kPatienceForStream > registered_at_) {
    return "the kubelet never began to watch";
  }
  return std::nullopt;
}

void Endpoint::try_to_register() {
  // Two plugins that took the socket from each other would do so for ever: the later one keeps it.
  const bool displaced = listener_ && !listener_->is_reachable();
  if (displaced && kube::connect_to_socket(socket_)) fail("another plugin now serves {}; run only one", socket_);
  if ((!listener_ || displaced) && status_of(parent_of(socket_))) {
    listener_.emplace(socket_, [this](const Fd& connection) { server_.serve(connection); });
  }
  const Fd kubelet = kube::connect_to_socket(kubelet_socket_);
  if (!kubelet) fail_errno("waiting for the kubelet at {}", kubelet_socket_);
  // A starting kubelet empties the folder before it listens, and would wait ten seconds for a socket that is gone.
  if (!listener_ || !listener_->is_reachable()) fail("the kubelet has just removed {}", socket_);
  server_.register_with(kubelet, base_name(socket_));
}

Endpoint::Clock::time_point Endpoint::keep_registered() {
  const auto kubelet = kube::identify_socket(kubelet_socket_);
  const bool kubelet_changed = std::exchange(kubelet_, kubelet) != kubelet;
  if (registered_at_) {
    const auto lapse = kubelet_changed ? "the kubelet has stopped or restarted" : why_registration_lapsed();
    if (!lapse) return Clock::time_point::max();
    log_event("{}: {}", resource_, *lapse);
    // A kubelet that hangs up each time is asked once a second.
    next_attempt_ = *registered_at_ + kLongestPause;
    registered_at_.reset();
  }
  if (kubelet_changed && kubelet) {
    pauses_.reset();
  } else if (Clock::now() < next_attempt_) {
    return next_attempt_;
  }
  try {
    try_to_register();
    log_event("{}: registered with the kubelet", resource_);
    registered_at_ = Clock::now();
    trouble_.clear();
    return Clock::time_point::max();
  } catch (const Error& error) {
    trouble_.say(fmt::format("{}: {}", resource_, error.what()));
    return next_attempt_ = Clock::now() + (kubelet ? pauses_.next() : kLongestPause);
  }
}

}  // namespace rocport::plugin
