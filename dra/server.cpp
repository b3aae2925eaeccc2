#include "dra/server.hpp"

#include <drahealth.grpc.pb.h>
#include <draplugin.grpc.pb.h>
#include <grpc/grpc.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <pluginregistration.grpc.pb.h>

#include <condition_variable>
#include <semaphore>

#include "core/sys/text.hpp"
#include "kube/kubelet/sockets.hpp"

namespace rocport::dra {
namespace {

namespace wire = ::k8s::io::kubelet::pkg::apis::dra::v1;
namespace registration = ::pluginregistration;

// Each call has a thread. The kubelet holds further calls back, whereas one that we refused would cost its pod a
// minute.
constexpr int kMostCalls = 12;
// Each needs a connection to the API server. A call that has waited this long for its turn goes ahead without one.
constexpr int kPreparesAtOnce = 2;
constexpr std::chrono::seconds kLongestTurn{2};
// After 30 s the kubelet takes a device's health for unknown.
constexpr std::chrono::seconds kHealthRepeat{10};

class Registrar final : public registration::Registration::Service {
 public:
  grpc::Status GetInfo(grpc::ServerContext*, const registration::Empty*, registration::PluginInfo* info) override {
    const std::scoped_lock lock(mutex);
    info->set_type("DRAPlugin");
    info->set_name(std::string(kube::kDraDriver));
    info->set_endpoint(endpoint);
    info->add_supported_versions("v1.DRAPlugin");
    info->add_supported_versions("v1alpha1.DRAResourceHealth");
    return grpc::Status::OK;
  }

  grpc::Status NotifyRegistrationStatus(grpc::ServerContext*, const registration::RegistrationStatus* status,
                                        registration::Empty*) override {
    const std::scoped_lock lock(mutex);
    has_succeeded |= status->registered();
    const std::string now = status->registered() ? "" : "The kubelet refuses the driver: " + printable(status->error());
    if (std::exchange(trouble, now) != now || now.empty()) log_line(now.empty() ? "registered with the kubelet" : now);
    return grpc::Status::OK;
  }

  std::mutex mutex;
  std::string endpoint;
  std::string trouble;
  bool has_succeeded = false;
};

// A claim's failure goes into its own result. The kubelet shows it in an event of the pod, and tries again.
class ClaimService final : public wire::DRAPlugin::Service {
 public:
  ClaimService(std::string node_name, Preparer& preparer) : node_name_(std::move(node_name)), preparer_(preparer) {}

  grpc::Status NodePrepareResources(grpc::ServerContext*, const wire::Claims* request,
                                    wire::PrepareResponse* response) override {
    const bool has_turn = turns_.try_acquire_for(kLongestTurn);
    for (const wire::Claim& asked : request->claims()) {
      wire::Prepared& result = (*response->mutable_claims())[asked.uid()] = {};
      result.set_error(attempt("prepare", asked, [&] {
        return fill(result, preparer_.prepare({asked.claim_namespace(), asked.name(), asked.uid()}));
      }));
    }
    if (has_turn) turns_.release();
    return grpc::Status::OK;
  }

  grpc::Status NodeUnprepareResources(grpc::ServerContext*, const wire::Claims* request,
                                      wire::UnprepareResponse* response) override {
    for (const wire::Claim& asked : request->claims()) {
      (*response->mutable_claims())[asked.uid()].set_error(attempt("unprepare", asked, [&] {
        preparer_.unprepare(asked.uid());
        return "";
      }));
    }
    return grpc::Status::OK;
  }

 private:
  // Returns the error, if any. `work` gives the end of the line for the log.
  template <typename Work>
  static std::string attempt(std::string_view verb, const wire::Claim& claim, const Work& work) {
    const std::string name = claim_text(claim.claim_namespace(), claim.name());
    try {
      log_event("{}d the claim {}{}", verb, name, work());
      return "";
    } catch (const std::exception& error) {
      std::string message = printable(fmt::format("cannot {} the claim {}: {}", verb, name, error.what()));
      log_line(message);
      return message;
    }
  }

  std::string fill(wire::Prepared& result, const kube::PreparedClaim& claim) const {
    std::vector<std::string> gpus;
    for (std::size_t at = 0; at < claim.devices.size(); ++at) {
      const kube::ClaimedDevice& each = claim.devices[at];
      wire::Device& device = *result.add_devices();
      device.add_requests(each.request);
      device.set_pool(node_name_);
      device.set_name(kube::dra_device_name(each.gpu));
      device.set_share_id(each.share_id);
      for (const std::string& name : cdi_names_of(claim, at)) device.add_cdi_names(name);
      gpus.push_back(each.gpu);
    }
    return ": " + join(gpus, ", ");
  }

  const std::string node_name_;
  Preparer& preparer_;
  std::counting_semaphore<> turns_{kPreparesAtOnce};
};

class HealthService final : public v1alpha1::DRAResourceHealth::Service {
 public:
  explicit HealthService(std::string node_name) : node_name_(std::move(node_name)) {}

  grpc::Status NodeWatchResources(grpc::ServerContext*, const v1alpha1::WatchRequest*,
                                  grpc::ServerWriter<v1alpha1::HealthList>* writer) override {
    std::unique_lock lock(mutex_);
    for (bool listening = true; listening && !stopping_;) {
      const Faults sent = faults_;
      lock.unlock();
      listening = writer->Write(message_of(sent));
      lock.lock();
      if (listening) changed_.wait_for(lock, kHealthRepeat, [&] { return stopping_ || faults_ != sent; });
    }
    return grpc::Status::OK;
  }

  void show(const node::NodeSnapshot& node) {
    const std::scoped_lock lock(mutex_);
    faults_.clear();
    for (const node::GpuStatus& each : node.gpus) faults_[kube::dra_device_name(each.gpu.name)] = each.health.reason;
    changed_.notify_all();
  }

  void stop() {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }

 private:
  // By device; empty for one that is healthy.
  using Faults = std::map<std::string, std::string>;

  v1alpha1::HealthList message_of(const Faults& faults) const {
    v1alpha1::HealthList list;
    for (const auto& [name, fault] : faults) {
      v1alpha1::DeviceHealth& entry = *list.add_devices();
      entry.mutable_device()->set_pool(node_name_);
      entry.mutable_device()->set_name(name);
      entry.set_health(fault.empty() ? v1alpha1::DeviceHealth::HEALTHY : v1alpha1::DeviceHealth::UNHEALTHY);
      entry.set_checked_at(std::time(nullptr));
      entry.set_message(printable(fault));
    }
    return list;
  }

  const std::string node_name_;
  std::mutex mutex_;
  std::condition_variable changed_;
  Faults faults_;
  bool stopping_ = false;
};

}  // namespace

struct KubeletServer::Services {
  Services(const std::string& node_name, Preparer& preparer) : claims(node_name, preparer), health(node_name) {}

  Registrar registrar;
  ClaimService claims;
  HealthService health;
  std::unique_ptr<grpc::Server> server;
};

KubeletServer::KubeletServer(const std::string& node_name, Preparer& preparer)
    : services_(std::make_unique<Services>(node_name, preparer)) {
  // Otherwise gRPC starts and stops its threads for each short-lived object, and once more when we exit.
  grpc_init();
  grpc::ServerBuilder builder;
  builder.RegisterService(&services_->registrar).RegisterService(&services_->claims);
  builder.RegisterService(&services_->health).AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMostCalls);
  services_->server = builder.BuildAndStart();
  if (!services_->server) fail("cannot start a gRPC server");
}

KubeletServer::~KubeletServer() {
  services_->health.stop();
  // A call that is under way gets a moment to be answered. With no deadline it would wait for the kubelet to hang up.
  services_->server->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(500));
}

void KubeletServer::serve(const Fd& connection) {
  grpc::AddInsecureChannelFromFd(services_->server.get(), kube::copy_for_grpc(connection));
}

void KubeletServer::set_endpoint(const std::string& path) {
  const std::scoped_lock lock(services_->registrar.mutex);
  services_->registrar.endpoint = path;
}

void KubeletServer::show_health(const node::NodeSnapshot& node) {
  services_->health.show(node);
}

bool KubeletServer::has_been_registered() const {
  const std::scoped_lock lock(services_->registrar.mutex);
  return services_->registrar.has_succeeded;
}

std::string KubeletServer::registration_trouble() const {
  const std::scoped_lock lock(services_->registrar.mutex);
  return services_->registrar.trouble;
}

}  // namespace rocport::dra
