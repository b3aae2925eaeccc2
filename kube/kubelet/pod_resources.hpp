#pragma once

#include <memory>
#include <set>
#include <string>
#include <vector>

#include "core/holdings/assignment.hpp"

namespace rocport::kube {

// A container that the kubelet has given devices of an amd.com resource.
struct GrantedContainer {
  Holder holder;
  std::set<std::string> device_ids;
};

struct PodListing {
  std::vector<GrantedContainer> granted;
  // All of the node's, as "namespace/name".
  std::set<std::string> pods;
};

// The client of the kubelet's pod-resources API.
class PodResources {
 public:
  explicit PodResources(std::string socket);
  ~PodResources();

  // Fails if the kubelet does not answer within two seconds.
  PodListing list();

 private:
  struct Connection;

  std::string socket_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace rocport::kube
