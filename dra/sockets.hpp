#pragma once

#include <optional>
#include <string>

#include "dra/server.hpp"
#include "kube/kubelet/sockets.hpp"

namespace rocport::dra {

// The driver's two sockets in the kubelet's folder. During an update two drivers run at once, so each takes a numbered
// place, and the kubelet calls either.
class DriverSockets {
 public:
  DriverSockets(std::string kubelet_root, KubeletServer& server) : root_(std::move(kubelet_root)), server_(server) {}

  // Call it every second: it also makes anew what has been removed.
  void keep();
  void close();

 private:
  std::string lock_path(unsigned place) const;
  std::string service_path(unsigned place) const;
  std::string registration_path(unsigned place) const;
  void take_place();

  const std::string root_;
  KubeletServer& server_;
  unsigned place_ = 0;
  Fd lock_;
  std::optional<kube::SocketListener> service_;
  // It comes last and goes first, since the kubelet calls as soon as it is there.
  std::optional<kube::SocketListener> registration_;
};

}  // namespace rocport::dra
