#include "kube/kubelet/pod_resources.hpp"

#include <grpcpp/create_channel.h>
#include <cstdlib>
#include <ctime>

#include <podresources.grpc.pb.h>

#include "core/host/paths.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "kube/prepared_claims.hpp"

namespace rocport::kube {

std::string pod_resources_socket(const std::string& kubelet_root) {
  return kubelet_root + "/pod-resources/kubelet.sock";
}

bool is_warming_up(const std::string& socket) {
  const auto status = status_of(socket);
  return !status || std::abs(std::time(nullptr) - status->st_mtim.tv_sec) <= kKubeletWarmUp.count();
}

std::vector<std::string> known_kubelet_roots() {
  return {kDefaultKubeletFolder, "/var/lib/k0s/kubelet", "/var/snap/microk8s/common/var/lib/kubelet"};
}

std::optional<std::string> find_kubelet_root(const std::vector<std::string>& roots) {
  std::optional<std::string> found;
  std::time_t newest = 0;
  for (const std::string& root : roots) {
    const auto status = status_of(pod_resources_socket(root));
    if (!status || (found && status->st_mtim.tv_sec <= newest)) continue;
    found = root;
    newest = status->st_mtim.tv_sec;
  }
  return found;
}

struct PodResources::Connection {
  std::unique_ptr<v1::PodResourcesLister::Stub> stub;
};

PodResources::PodResources(const std::string& kubelet_root) : socket_(pod_resources_socket(kubelet_root)) {}
PodResources::~PodResources() = default;

PodListing PodResources::list() {
  if (!connection_) {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(16 * kMiB);
    // The default is the socket's path, which is no valid authority.
    arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, "localhost");
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto channel = grpc::CreateCustomChannel("unix:" + socket_, grpc::InsecureChannelCredentials(), arguments);
    connection_ = std::make_unique<Connection>(Connection{v1::PodResourcesLister::NewStub(channel)});
  }
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(2));
  v1::ListResponse response;
  if (const grpc::Status status = connection_->stub->List(&context, {}, &response); !status.ok()) {
    // A new channel connects at once, where this one would back off for up to two minutes.
    connection_.reset();
    fail("the kubelet does not answer at {}: {}", socket_, status.error_message());
  }
  PodListing listing;
  for (const v1::Pod& pod : response.pods()) {
    listing.pods.insert(pod.pod_namespace() + "/" + pod.name());
    for (const v1::Container& container : pod.containers()) {
      std::set<std::string> ids;
      for (const v1::Devices& devices : container.devices()) {
        if (devices.resource().starts_with("amd.com/")) ids.insert(devices.ids().begin(), devices.ids().end());
      }
      const Holder holder{pod.pod_namespace(), pod.name(), "", container.name()};
      if (!ids.empty()) listing.granted.push_back({holder, std::move(ids)});
      for (const v1::Claim& claim : container.claims()) {
        ClaimUser user{holder, claim.name()};
        for (const v1::ClaimDevice& each : claim.devices()) {
          if (each.driver() == kDraDriver) user.devices.insert(each.device());
        }
        if (!user.devices.empty()) listing.claim_users.push_back(std::move(user));
      }
    }
  }
  return listing;
}

std::optional<std::vector<std::string>> PodResources::allocatable_ids() {
  if (!connection_) return std::nullopt;
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::seconds(1));
  v1::AllocatableResponse response;
  if (!connection_->stub->GetAllocatableResources(&context, {}, &response).ok()) return std::nullopt;
  std::vector<std::string> ids;
  for (const v1::Devices& devices : response.devices()) {
    if (devices.resource().starts_with("amd.com/")) ids.insert(ids.end(), devices.ids().begin(), devices.ids().end());
  }
  return ids;
}

}  // namespace rocport::kube
