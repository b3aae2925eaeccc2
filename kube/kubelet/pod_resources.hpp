#pragma once

#include <chrono>
#include <memory>
#include <optional>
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

// A container that uses a ResourceClaim of its pod's namespace, in which our DRA driver has devices.
struct ClaimUser {
  Holder holder;
  std::string claim;
  // As dra_device_name() spells them.
  std::set<std::string> devices;
};

struct PodListing {
  std::vector<GrantedContainer> granted;
  // All of the node's, as "namespace/name".
  std::set<std::string> pods;
  std::vector<ClaimUser> claim_users;
};

// A kubelet that has just started answers before it has heard of its pods, although they still run.
constexpr std::chrono::seconds kKubeletWarmUp{10};

std::string pod_resources_socket(const std::string& kubelet_root);

// Whether a socket of the kubelet's is missing, or no older than kKubeletWarmUp. So a program that has only just
// started itself can tell too.
bool is_warming_up(const std::string& socket);

// Where kubelets have their root folder unless told otherwise: that of most, k0s's and MicroK8s's.
std::vector<std::string> known_kubelet_roots();

// The one of `roots` with the newest pod-resources socket, since a kubelet that is removed leaves its own behind.
std::optional<std::string> find_kubelet_root(const std::vector<std::string>& roots);

// The client of the kubelet's pod-resources API.
class PodResources {
 public:
  explicit PodResources(const std::string& kubelet_root);
  ~PodResources();

  // Fails if the kubelet does not answer within two seconds.
  PodListing list();
  // The ids of amd.com resources that it can grant, or has granted. Call it after list(). Nothing if it does not tell.
  std::optional<std::vector<std::string>> allocatable_ids();

 private:
  struct Connection;

  std::string socket_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace rocport::kube
