#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "core/sys/back_off.hpp"
#include "core/sys/output.hpp"
#include "kube/kubelet/sockets.hpp"
#include "plugin/server.hpp"

namespace rocport::plugin {

// Keeps one resource known to the kubelet: on its socket, and registered with whichever kubelet runs now.
class Endpoint {
 public:
  using Clock = std::chrono::steady_clock;

  Endpoint(const std::string& resource, const PluginOptions& options);

  std::string publish(Resource resource) { return server_.publish(std::move(resource)); }

  // Call it when the kubelet's folder changes, and again by the time that it returns. Trouble is logged and retried.
  Clock::time_point keep_registered();

 private:
  static constexpr std::chrono::seconds kLongestPause{1};

  // Nothing while the registration holds.
  std::optional<std::string> why_registration_lapsed() const;
  void try_to_register();

  std::string resource_;
  std::string socket_;
  std::string kubelet_socket_;
  ResourceServer server_;
  std::optional<kube::SocketListener> listener_;
  // The kubelet of the last attempt.
  std::optional<kube::SocketIdentity> kubelet_;
  std::optional<Clock::time_point> registered_at_;
  Clock::time_point next_attempt_;
  // A new kubelet's socket appears an instant before it listens, so the first retries are quick.
  BackOff pauses_{std::chrono::milliseconds(2), kLongestPause};
  LogOnce trouble_;
};

}  // namespace rocport::plugin
