#include "plugin/server.hpp"

#include <deviceplugin.grpc.pb.h>
#include <grpc/grpc.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include <condition_variable>
#include <mutex>

#include "core/sys/error.hpp"
#include "core/sys/output.hpp"
#include "kube/kubelet/sockets.hpp"
#include "plugin/occupancy.hpp"

namespace rocport::plugin {
namespace {

namespace wire = ::v1beta1;

constexpr std::chrono::seconds kRegistrationTimeout{5};
// gRPC's synchronous server has no way to wake a handler whose client has left.
constexpr std::chrono::seconds kStreamCheckInterval{1};
// Each stream takes a thread, and the kubelet opens one.
constexpr int kMostServerThreads = 32;

Ids views_of(const google::protobuf::RepeatedPtrField<std::string>& ids) {
  return {ids.begin(), ids.end()};
}

wire::ListAndWatchResponse list_message(const std::vector<ListedDevice>& devices) {
  wire::ListAndWatchResponse list;
  for (const ListedDevice& device : devices) {
    wire::Device& entry = *list.add_devices();
    entry.set_id(device.id);
    entry.set_health(device.healthy ? "Healthy" : "Unhealthy");
    if (device.numa_node) entry.mutable_topology()->add_nodes()->set_id(*device.numa_node);
  }
  return list;
}

void fill_response(wire::ContainerAllocateResponse& response, const Allocation& allocation) {
  for (const std::string& name : allocation.cdi_names) response.add_cdi_devices()->set_name(name);
  response.mutable_annotations()->insert(allocation.annotations.begin(), allocation.annotations.end());
  response.mutable_envs()->insert(allocation.variables.begin(), allocation.variables.end());
  for (const std::string& node : allocation.nodes) {
    wire::DeviceSpec& device = *response.add_devices();
    device.set_container_path(node);
    device.set_host_path(node);
    device.set_permissions("rw");
  }
}

void fill_options(wire::DevicePluginOptions& options) {
  options.set_get_preferred_allocation_available(true);
}

}  // namespace

class ResourceServer::Service final : public wire::DevicePlugin::Service {
 public:
  Service(const PluginOptions& options, GrantLog& grants) : options_(options), grants_(grants) {
    // Otherwise gRPC starts and stops its threads for each short-lived object, and once more when we exit.
    grpc_init();
    grpc::ServerBuilder builder;
    builder.RegisterService(this);
    builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostServerThreads));
    server_ = builder.BuildAndStart();
    if (!server_) fail("cannot start a gRPC server");
  }

  ~Service() override {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    // With no deadline it would wait for each client to hang up.
    server_->Shutdown(std::chrono::system_clock::now());
  }

  grpc::Status GetDevicePluginOptions(grpc::ServerContext*, const wire::Empty*,
                                      wire::DevicePluginOptions* response) override {
    fill_options(*response);
    return grpc::Status::OK;
  }

  grpc::Status PreStartContainer(grpc::ServerContext*, const wire::Empty*, wire::Empty*) override {
    return grpc::Status::OK;
  }

  grpc::Status ListAndWatch(grpc::ServerContext* context, const wire::Empty*,
                            grpc::ServerWriter<wire::ListAndWatchResponse>* writer) override {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<Streams> streams = streams_;
    streams->begun = true;
    ++streams->open;
    std::shared_ptr<const std::vector<ListedDevice>> sent;
    for (bool listening = true; listening && !stopping_;) {
      const bool is_news = std::exchange(sent, devices_) != devices_;
      lock.unlock();
      listening = is_news ? writer->Write(list_message(*sent)) : !context->IsCancelled();
      lock.lock();
      if (listening) changed_.wait_for(lock, kStreamCheckInterval, [&] { return stopping_ || sent != devices_; });
    }
    --streams->open;
    return grpc::Status::OK;
  }

  grpc::Status GetPreferredAllocation(grpc::ServerContext*, const wire::PreferredAllocationRequest* request,
                                      wire::PreferredAllocationResponse* response) override {
    return answer([&](const Resource& resource) {
      const auto uses = resource.has_whole_gpus() ? read_vram_use(options_.paths) : std::vector<VramUse>();
      for (const auto& container : request->container_requests()) {
        const PreferenceRequest wanted{views_of(container.available_ids()), views_of(container.must_include_ids()),
                                       container.allocation_size()};
        wire::DeviceIds& preferred = *response->add_container_responses();
        const Preference preference = prefer_devices(resource, wanted, uses);
        for (const std::string_view id : preference.ids) preferred.add_ids(id.data(), id.size());
        for (const std::string& reason : preference.avoided) {
          log_event("{}: {}; preferring others", resource.name, reason);
        }
      }
    });
  }

  grpc::Status Allocate(grpc::ServerContext*, const wire::AllocateRequest* request,
                        wire::AllocateResponse* response) override {
    grpc::Status status = answer([&](const Resource& resource) {
      const auto uses = ignores_occupants(resource) ? std::vector<VramUse>() : read_vram_use(options_.paths);
      std::vector<Allocation> allocations;
      for (const auto& container : request->container_requests()) {
        allocations.push_back(allocate_devices(resource, views_of(container.ids()), options_.handover, uses));
        grants_.record(resource.name, views_of(container.ids()));
      }
      for (const Allocation& allocation : allocations) {
        fill_response(*response->add_container_responses(), allocation);
        log_event("{}: allocated {}", resource.name, allocation.description);
      }
    });
    if (status.ok()) return status;
    const std::lock_guard lock(publishing_);
    for (const auto& container : request->container_requests()) {
      refused_.insert(container.ids().begin(), container.ids().end());
    }
    publish(*published());
    return status;
  }

 private:
  friend ResourceServer;

  struct Streams {
    bool begun = false;
    unsigned open = 0;
  };

  std::shared_ptr<const Resource> published() const {
    const std::lock_guard lock(mutex_);
    return resource_;
  }

  bool ignores_occupants(const Resource& resource) const {
    return !resource.has_whole_gpus() || options_.allow_occupied;
  }

  // With `publishing_` held.
  void publish(Resource resource) {
    const Occupancy occupancy =
        ignores_occupants(resource) ? Occupancy() : read_occupancy(options_.paths, options_.kubelet_roots);
    resource.withheld = gpus_to_withhold(resource, occupancy, refused_);
    std::erase_if(refused_, [&](const std::string& id) { return !resource.withheld.contains(id); });
    auto devices = std::make_shared<const std::vector<ListedDevice>>(list_devices(resource));
    const std::lock_guard lock(mutex_);
    for (const auto& [id, reason] : resource.withheld) {
      if (resource_->withheld.contains(id)) continue;
      log_event("{}: {}; listing it as unhealthy meanwhile", resource.name, reason);
    }
    resource_ = std::make_shared<const Resource>(std::move(resource));
    if (*devices == *devices_) return;
    log_line(summary_of(*resource_));
    devices_ = std::move(devices);
    changed_.notify_all();
  }

  // The kubelet shows the message of a refusal in the pod's status.
  template <typename Decide>
  grpc::Status answer(const Decide& decide) {
    const std::shared_ptr<const Resource> resource = published();
    try {
      decide(*resource);
      return grpc::Status::OK;
    } catch (const Error& error) {
      log_event("{}: refused a request: {}", resource->name, error.what());
      return {grpc::StatusCode::FAILED_PRECONDITION, error.what()};
    }
  }

  const PluginOptions& options_;
  GrantLog& grants_;
  std::mutex publishing_;
  // The ids that the kubelet has asked for in vain, for as long as they are occupied.
  std::set<std::string> refused_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::shared_ptr<const Resource> resource_ = std::make_shared<Resource>();
  std::shared_ptr<const std::vector<ListedDevice>> devices_ = std::make_shared<std::vector<ListedDevice>>();
  // Replaced at each registration, so that the streams of an earlier kubelet do not count.
  std::shared_ptr<Streams> streams_ = std::make_shared<Streams>();
  bool stopping_ = false;
  std::unique_ptr<grpc::Server> server_;
};

ResourceServer::ResourceServer(const PluginOptions& options, GrantLog& grants)
    : service_(std::make_unique<Service>(options, grants)) {}

ResourceServer::~ResourceServer() = default;

std::string ResourceServer::publish(Resource resource) {
  const std::lock_guard lock(service_->publishing_);
  service_->publish(std::move(resource));
  return summary_of(*service_->published());
}

void ResourceServer::repeat_list() {
  const std::lock_guard lock(service_->mutex_);
  service_->devices_ = std::make_shared<const std::vector<ListedDevice>>(*service_->devices_);
  service_->changed_.notify_all();
}

void ResourceServer::serve(const Fd& connection) {
  grpc::AddInsecureChannelFromFd(service_->server_.get(), kube::copy_for_grpc(connection));
}

void ResourceServer::register_with(const Fd& kubelet, const std::string& socket_name) {
  wire::RegisterRequest request;
  request.set_version("v1beta1");
  request.set_endpoint(socket_name);
  request.set_resource_name(service_->published()->name);
  fill_options(*request.mutable_options());
  {
    const std::lock_guard lock(service_->mutex_);
    service_->streams_ = std::make_shared<Service::Streams>();
  }
  wire::Registration::Stub stub(grpc::CreateInsecureChannelFromFd("localhost", kube::copy_for_grpc(kubelet)));
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + kRegistrationTimeout);
  wire::Empty reply;
  const grpc::Status status = stub.Register(&context, request, &reply);
  if (!status.ok()) fail("the kubelet did not accept the registration: {}", status.error_message());
}

ResourceServer::Watch ResourceServer::watch() const {
  const std::lock_guard lock(service_->mutex_);
  if (!service_->streams_->begun) return Watch::not_begun;
  return service_->streams_->open != 0 ? Watch::open : Watch::ended;
}

}  // namespace rocport::plugin
