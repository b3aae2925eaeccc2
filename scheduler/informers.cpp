#include "scheduler/informers.hpp"

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::scheduler {
namespace {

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

kube::Collection kept_in(Cluster& cluster, std::string name, std::string path,
                         void (*apply)(Cluster&, const Json&, bool),
                         void (Cluster::*drop_before)(Cluster::Generation)) {
  const auto listed_from = std::make_shared<Cluster::Generation>();
  return {std::move(name), std::move(path),
          [&cluster, apply](const Json& object, bool deleted) { apply(cluster, object, deleted); },
          [&cluster, listed_from] { *listed_from = cluster.now(); },
          [&cluster, listed_from, drop_before] { (cluster.*drop_before)(*listed_from); }};
}

}  // namespace

Informers::Informers(kube::ApiClient& api, Cluster& cluster, std::chrono::seconds resync)
    : nodes_(api, kept_in(cluster, "nodes", "/api/v1/nodes", apply_node, &Cluster::drop_reports_before), resync),
      pods_(api, kept_in(cluster, "pods", live_pods_path(), apply_pod, &Cluster::drop_pods_before), resync) {}

}  // namespace rocport::scheduler
