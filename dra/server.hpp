#pragma once

#include <memory>
#include <string>

#include "core/sys/fd.hpp"
#include "dra/preparer.hpp"

namespace rocport::dra {

// The services that the kubelet calls: registration, the claims' and the health stream. Safe from any thread.
class KubeletServer {
 public:
  KubeletServer(const std::string& node_name, Preparer& preparer);
  ~KubeletServer();

  void serve(const Fd& connection);

  // Where registration tells the kubelet to find the other two.
  void set_endpoint(const std::string& path);
  void show_health(const node::NodeSnapshot& node);

  bool has_been_registered() const;
  // Why the kubelet refused us the last time that it called. Empty if it did not.
  std::string registration_trouble() const;

 private:
  struct Services;
  std::unique_ptr<Services> services_;
};

}  // namespace rocport::dra
