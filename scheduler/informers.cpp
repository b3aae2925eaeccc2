#include "scheduler/informers.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::scheduler {
namespace {

constexpr std::chrono::milliseconds kShortestRetry{250};
constexpr std::chrono::milliseconds kLongestRetry{8000};
constexpr int kGone = 410;
// The answer of a server that is behind our version, as after etcd was restored.
constexpr int kVersionTooNew = 504;

void apply_node(Cluster& cluster, const Json& node, bool deleted) {
  const std::string name(text_member(member(node, "metadata"), "name"));
  try {
    cluster.set_report(name, deleted ? kube::NodeReport() : kube::report_of_node(node));
  } catch (const Error& error) {
    log_event("node {} gets no shares: {}", quote(name), error.what());
    cluster.set_report(name, {});
  }
}

void apply_pod(Cluster& cluster, const Json& object, bool deleted) {
  try {
    SharingPod pod = read_pod(object);
    if (deleted) {
      cluster.drop_pod(pod.uid);
    } else if (!pod.demands.empty()) {
      cluster.set_pod(std::move(pod));
    }
  } catch (const Error& error) {
    log_event("pod {} is not counted: {}", quote(text_member(member(object, "metadata"), "name")), error.what());
  }
}

}  // namespace

struct Informers::Collection {
  std::string name;
  std::string path;
  void (*apply)(Cluster& cluster, const Json& object, bool deleted);
  void (Cluster::*drop_before)(Cluster::Generation generation);
};

Informers::Informers(kube::ApiClient& api, Cluster& cluster, std::chrono::seconds resync)
    : api_(api),
      cluster_(cluster),
      resync_(resync),
      node_thread_([this] {
        follow({"nodes", "/api/v1/nodes", apply_node, &Cluster::drop_reports_before}, nodes_listed_);
      }),
      pod_thread_([this] {
        follow({"pods", live_pods_path(), apply_pod, &Cluster::drop_pods_before}, pods_listed_);
      }) {}

Informers::~Informers() {
  api_.stop();
}

void Informers::follow(const Collection& collection, std::atomic<bool>& listed) {
  using Clock = std::chrono::steady_clock;
  std::string version;
  Clock::time_point next_list;
  std::chrono::milliseconds retry = kShortestRetry;
  do {
    try {
      if (version.empty() || Clock::now() >= next_list) {
        version.clear();
        const Cluster::Generation start = cluster_.now();
        version = kube::list_in_pages([this](const std::string& path) { return api_.get(path); }, collection.path,
                                      [&](const Json& item) { collection.apply(cluster_, item, false); });
        (cluster_.*collection.drop_before)(start);
        next_list = Clock::now() + resync_;
        if (!listed.exchange(true)) log_event("listed the {}", collection.name);
      }
      const auto left = std::chrono::ceil<std::chrono::seconds>(next_list - Clock::now());
      api_.watch(collection.path, version, std::max(left, std::chrono::seconds(1)),
                 [&](std::string_view type, const Json& object) {
                   collection.apply(cluster_, object, type == "DELETED");
                   retry = kShortestRetry;
                 });
      retry = kShortestRetry;
    } catch (const std::exception& error) {
      if (!api_.pause({})) return;
      const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
      if (refusal != nullptr && (refusal->status() == kGone || refusal->status() == kVersionTooNew)) version.clear();
      retry = std::min(retry * 2, kLongestRetry);
      log_event("cannot follow the {}, and will try again: {}", collection.name, error.what());
    }
  } while (api_.pause(retry));
}

}  // namespace rocport::scheduler
