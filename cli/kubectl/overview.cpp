#include "cli/kubectl/overview.hpp"

#include <algorithm>
#include <map>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "scheduler/capacity.hpp"

namespace rocport::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using GibByPod = std::map<std::string, std::uint64_t>;

// "Free" is what a new pod could get, so it leaves out unhealthy GPUs and cordoned nodes.
struct Tally {
  std::uint64_t whole_total = 0;
  std::uint64_t whole_allocated = 0;
  std::uint64_t whole_free = 0;
  std::uint64_t shared_total_gib = 0;
  std::uint64_t shared_allocated_gib = 0;
  std::uint64_t shared_free_gib = 0;
  std::uint64_t largest_share_gib = 0;
};

struct Tallies {
  Tally cluster;
  std::map<std::string, Tally> by_model;
};

// `total_gib` is the size of their GPU, which a share does not need.
std::uint64_t sum_of(const std::vector<Assignment>& holders, unsigned total_gib = 0) {
  std::uint64_t sum = 0;
  for (const Assignment& each : holders) sum += each.portion.gib_of(total_gib);
  return sum;
}

std::uint64_t allocated_gib(const kube::ReportedGpu& gpu) {
  if (gpu.shared) return sum_of(gpu.holders, gpu.total_gib);
  return gpu.holders.empty() ? 0 : gpu.total_gib;
}

GibByPod by_pod(const std::vector<Assignment>& holders, unsigned total_gib = 0) {
  GibByPod pods;
  for (const Assignment& each : holders) pods[each.holder.qualified_pod()] += each.portion.gib_of(total_gib);
  return pods;
}

void add_gpu(Tally& tally, const kube::ReportedGpu& gpu, bool usable, std::uint64_t unconfirmed_gib) {
  if (gpu.shared) {
    const std::uint64_t free = usable ? gpu.free_gib() - unconfirmed_gib : 0;
    tally.shared_total_gib += gpu.total_gib;
    tally.shared_allocated_gib += allocated_gib(gpu) + unconfirmed_gib;
    tally.shared_free_gib += free;
    tally.largest_share_gib = std::max(tally.largest_share_gib, free);
  } else {
    ++tally.whole_total;
    tally.whole_allocated += gpu.holders.empty() ? 0 : 1;
    tally.whole_free += gpu.holders.empty() && usable ? 1 : 0;
  }
}

Tallies tally_of(const std::vector<NodeOverview>& nodes) {
  Tallies tallies;
  for (const NodeOverview& node : nodes) {
    // Unconfirmed shares count against the node's first shared GPUs with room.
    std::uint64_t unconfirmed = sum_of(node.unconfirmed);
    for (const kube::ReportedGpu& gpu : node.report.gpus) {
      const std::uint64_t part = gpu.shared && gpu.healthy ? std::min(unconfirmed, gpu.free_gib()) : 0;
      unconfirmed -= part;
      add_gpu(tallies.cluster, gpu, gpu.healthy && node.schedulable, part);
      add_gpu(tallies.by_model[gpu.model], gpu, gpu.healthy && node.schedulable, part);
    }
    tallies.cluster.shared_allocated_gib += unconfirmed;
  }
  return tallies;
}

std::string gib_cell(std::uint64_t gib) {
  return fmt::format("{} GiB", gib);
}

Rows gpu_rows(const std::vector<NodeOverview>& nodes) {
  Rows rows = {{"NODE", "GPU", "MODEL", "POOL", "ALLOCATED", "TOTAL", "STATUS"}};
  for (const NodeOverview& node : nodes) {
    for (const kube::ReportedGpu& gpu : node.report.gpus) {
      const char* usability = node.schedulable ? "healthy" : "cordoned";
      rows.push_back({node.name, gpu.name, gpu.model, gpu.shared ? "shared" : "whole", gib_cell(allocated_gib(gpu)),
                      gib_cell(gpu.total_gib), gpu.healthy ? usability : "unhealthy"});
    }
    if (node.unconfirmed.empty()) continue;
    rows.push_back({node.name, "-", "-", "shared", gib_cell(sum_of(node.unconfirmed)), "-", "unconfirmed"});
  }
  return rows;
}

Rows pod_rows(const std::vector<NodeOverview>& nodes) {
  Rows rows = {{"NODE", "GPU", "POD", "ALLOCATED"}};
  for (const NodeOverview& node : nodes) {
    for (const kube::ReportedGpu& gpu : node.report.gpus) {
      for (const auto& [pod, gib] : by_pod(gpu.holders, gpu.total_gib)) {
        rows.push_back({node.name, gpu.name, pod, gpu.shared ? gib_cell(gib) : "whole"});
      }
    }
    for (const auto& [pod, gib] : by_pod(node.unconfirmed)) rows.push_back({node.name, "-", pod, gib_cell(gib)});
  }
  return rows;
}

Rows model_rows(const Tallies& tallies) {
  Rows rows = {{"MODEL", "FREE WHOLE GPUS", "FREE SHARED", "LARGEST SHARE"}};
  for (const auto& [model, tally] : tallies.by_model) {
    rows.push_back({model, fmt::format("{} of {}", tally.whole_free, tally.whole_total),
                    fmt::format("{} of {} GiB", tally.shared_free_gib, tally.shared_total_gib),
                    gib_cell(tally.largest_share_gib)});
  }
  return rows;
}

Json pods_json(const std::vector<Assignment>& holders, unsigned total_gib = 0) {
  Json pods = Json::array();
  for (const auto& [pod, gib] : by_pod(holders, total_gib)) {
    const std::size_t slash = pod.find('/');
    pods.push_back({{"namespace", pod.substr(0, slash)}, {"name", pod.substr(slash + 1)}, {"gib", gib}});
  }
  return pods;
}

Json tally_json(const Tally& tally) {
  return {{"whole_total", tally.whole_total},
          {"whole_allocated", tally.whole_allocated},
          {"whole_free", tally.whole_free},
          {"shared_total_gib", tally.shared_total_gib},
          {"shared_allocated_gib", tally.shared_allocated_gib},
          {"shared_free_gib", tally.shared_free_gib},
          {"largest_share_gib", tally.largest_share_gib}};
}

Json node_json(const NodeOverview& node) {
  Json gpus = Json::array();
  for (const kube::ReportedGpu& gpu : node.report.gpus) {
    gpus.push_back({{"name", gpu.name},
                    {"model", gpu.model},
                    {"pool", gpu.shared ? "shared" : "whole"},
                    {"healthy", gpu.healthy},
                    {"allocated_gib", allocated_gib(gpu)},
                    {"total_gib", gpu.total_gib},
                    {"pods", pods_json(gpu.holders, gpu.total_gib)}});
  }
  return {{"name", node.name},
          {"schedulable", node.schedulable},
          {"gpus", std::move(gpus)},
          {"unconfirmed", pods_json(node.unconfirmed)}};
}

}  // namespace

void count_by_demands(NodeOverview& node, const std::vector<scheduler::SharingPod>& pods) {
  const kube::NodeReport reported = node.report;
  for (kube::ReportedGpu& gpu : node.report.gpus) {
    if (gpu.shared) gpu.holders.clear();
  }
  for (const scheduler::SharingPod& pod : pods) {
    for (const scheduler::MemoryDemand& demand : pod.demands) {
      const auto gpu = scheduler::confirmed_gpu(reported, pod, demand);
      const std::size_t slash = pod.name.find('/');
      (gpu ? node.report.gpus[*gpu].holders : node.unconfirmed)
          .push_back({{pod.name.substr(0, slash), pod.name.substr(slash + 1), pod.uid, demand.reported_container.name},
                      gpu ? reported.gpus[*gpu].name : "",
                      Portion::memory(demand.gib)});
    }
  }
}

std::string overview_table(const std::vector<NodeOverview>& nodes, bool with_pods) {
  const Tallies tallies = tally_of(nodes);
  const Tally& sum = tallies.cluster;
  return fmt::format("{}\nAllocated: {} of {} whole GPUs, {} of {} GiB shared\n\n{}{}", aligned_table(gpu_rows(nodes)),
                     sum.whole_allocated, sum.whole_total, sum.shared_allocated_gib, sum.shared_total_gib,
                     aligned_table(model_rows(tallies)), with_pods ? "\n" + aligned_table(pod_rows(nodes)) : "");
}

std::string overview_json(const std::vector<NodeOverview>& nodes) {
  const Tallies tallies = tally_of(nodes);
  Json json = {{"nodes", Json::array()}, {"cluster", tally_json(tallies.cluster)}, {"models", Json::object()}};
  for (const NodeOverview& node : nodes) json["nodes"].push_back(node_json(node));
  for (const auto& [model, tally] : tallies.by_model) json["models"][model] = tally_json(tally);
  return dump_json(json, 2) + "\n";
}

}  // namespace rocport::cli
