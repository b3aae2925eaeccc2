#include "agent/cluster/node_publisher.hpp"
#include "agent/cluster_link.hpp"
#include "kube/kubelet/watch.hpp"
#include "kube/node_report.hpp"

namespace rocport::agent {
namespace {

kube::NodeReport report_of(const node::NodeSnapshot& node, const std::vector<Assignment>& pods) {
  kube::NodeReport report;
  for (const node::GpuStatus& each : node.gpus) {
    kube::ReportedGpu& gpu = report.gpus.emplace_back(kube::ReportedGpu{
        each.gpu.name, each.gpu.card->model, each.is_shared(), each.capacity.offered_gib, each.health.healthy()});
    std::ranges::copy_if(pods, std::back_inserter(gpu.holders),
                         [&](const Assignment& pod) { return pod.gpu == gpu.name; });
  }
  return report;
}

class KubernetesLink : public ClusterLink {
 public:
  KubernetesLink(const ClusterOptions& options, Tasks& tasks)
      : tasks_(tasks), kubelet_(options.kubelet_folder), publisher_(options.kubeconfig, options.node_name, tasks) {}

  std::optional<std::vector<Assignment>> ask_kubelet(const node::NodeSnapshot& node) override {
    if (!kubelet_.present()) return std::nullopt;
    kube::GpuNames names;
    for (const node::GpuStatus& each : node.gpus) names.try_emplace(each.gpu.plugin_id, each.gpu.name);
    std::optional<std::vector<Assignment>> pods;
    tasks_.attempt("kubelet", [&] { pods = kubelet_.ask(names); });
    return pods;
  }

  void publish(const node::NodeSnapshot& node, const std::optional<Labels>& labels,
               const std::optional<std::vector<Assignment>>& pods) override {
    DesiredNodeMetadata desired{labels};
    if (node.gpus.empty() && labels) {
      desired.report = "";
    } else if (pods && node.settings && !node.gpus.empty()) {
      desired.report = kube::write_node_report(report_of(node, *pods));
    }
    publisher_.desire(std::move(desired));
  }

  void report_overrun(const Holder& holder, const std::string& message) override {
    publisher_.report_overrun({holder, message});
  }

 private:
  Tasks& tasks_;
  kube::KubeletWatch kubelet_;
  NodePublisher publisher_;
};

}  // namespace

std::unique_ptr<ClusterLink> link_to_cluster(const ClusterOptions& options, Tasks& tasks) {
  return std::make_unique<KubernetesLink>(options, tasks);
}

}  // namespace rocport::agent
