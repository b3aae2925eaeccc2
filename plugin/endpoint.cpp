#include "plugin/endpoint.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::plugin {
namespace {

// A new kubelet's socket appears an instant before it listens, so the first retries are quick.
constexpr std::chrono::milliseconds kFirstPause{1};
constexpr std::chrono::milliseconds kLongestPause{1000};
constexpr std::chrono::seconds kPatienceForStream{30};

// AMD's name: amd.com/gpu listens on amd.com_gpu.
std::string socket_name_of(std::string resource) {
  std::ranges::replace(resource, '/', '_');
  return resource;
}

}  // namespace

Endpoint::Endpoint(const std::string& resource, const PluginOptions& options)
    : resource_(resource),
      socket_(options.kubelet_folder + "/" + socket_name_of(resource)),
      kubelet_socket_(options.kubelet_folder + "/kubelet.sock"),
      server_(options) {}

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
  if (displaced && connect_to_socket(socket_)) fail("another plugin now serves {}; run only one", socket_);
  if ((!listener_ || displaced) && status_of(parent_of(socket_))) {
    listener_.emplace(socket_, [this](const Fd& connection) { server_.serve(connection); });
  }
  const Fd kubelet = connect_to_socket(kubelet_socket_);
  if (!kubelet) fail_errno("waiting for the kubelet at {}", kubelet_socket_);
  // A starting kubelet empties the folder before it listens, and would wait ten seconds for a socket that is gone.
  if (!listener_ || !listener_->is_reachable()) fail("the kubelet has just removed {}", socket_);
  server_.register_with(kubelet, base_name(socket_));
}

Endpoint::Clock::time_point Endpoint::keep_registered() {
  const auto kubelet = identify_socket(kubelet_socket_);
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
    pause_ = kFirstPause;
  } else if (Clock::now() < next_attempt_) {
    return next_attempt_;
  }
  try {
    try_to_register();
    log_event("{}: registered with the kubelet", resource_);
    registered_at_ = Clock::now();
    last_trouble_.clear();
    return Clock::time_point::max();
  } catch (const Error& error) {
    if (std::exchange(last_trouble_, error.what()) != error.what()) log_event("{}: {}", resource_, error.what());
    pause_ = kubelet ? std::clamp(2 * pause_, kFirstPause, kLongestPause) : kLongestPause;
    return next_attempt_ = Clock::now() + pause_;
  }
}

}  // namespace rocport::plugin
