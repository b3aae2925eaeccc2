#include "cli/kubectl/overview.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

// What one pod has of one GPU.
struct PodUse {
  // Of shares; for any other portion, the GPU's size.
  std::uint64_t gib = 0;
  bool whole = false;
  std::uint64_t slices = 0;
  unsigned slice_of = 0;
  std::set<std::string> claims;
};
using UseByPod = std::map<std::string, PodUse>;

// "Free" is what a new pod could get.
struct Tally {
  std::uint64_t whole_total = 0;
  std::uint64_t whole_allocated = 0;
  std::uint64_t whole_free = 0;
  std::uint64_t shared_total_gib = 0;
  std::uint64_t shared_allocated_gib = 0;
  std::uint64_t shared_free_gib = 0;
  std::uint64_t largest_share_gib = 0;
  std::uint64_t slices_total = 0;
  std::uint64_t slices_allocated = 0;
  std::uint64_t slices_free = 0;
};

struct Tallies {
  Tally cluster;
  std::map<std::string, Tally> by_model;
};

// A portion of another kind than the pool's keeps all of the GPU.
std::uint64_t allocated_gib(const kube::ReportedGpu& gpu) {
  std::uint64_t sum = 0;
  for (const Portion each : gpu.portions()) {
    if (!gpu.shared || !each.is_memory()) return gpu.total_gib;
    sum += each.amount;
  }
  return sum;
}

unsigned allocated_slices(const kube::ReportedGpu& gpu) {
  return slices_taken(gpu.portions(), gpu.replicas);
}

UseByPod by_pod(const kube::ReportedGpu& gpu) {
  UseByPod pods;
  const auto add = [&](const Holder& holder, Portion portion) -> PodUse& {
    PodUse& use = pods[holder.qualified_pod()];
    use.whole |= portion.is_whole();
    if (portion.kind == Portion::Kind::time) {
      ++use.slices;
      use.slice_of = portion.amount;
    }
    use.gib = use.whole || use.slices != 0 ? gpu.total_gib : use.gib + portion.amount;
    return use;
  };
  for (const Assignment& each : gpu.holders) add(each.holder, each.portion);
  for (const ClaimedPart& part : gpu.claims) {
    for (const Holder& user : part.users) add(user, part.portion.value_or(Portion())).claims.insert(part.claim);
  }
  return pods;
}

UseByPod unconfirmed_by_pod(const NodeOverview& node) {
  return by_pod({.holders = node.unconfirmed});
}

void add_gpu(Tally& tally, const kube::ReportedGpu& gpu, const GpuOutlook& outlook) {
  if (gpu.shared) {
    tally.shared_total_gib += gpu.total_gib;
    tally.shared_allocated_gib += allocated_gib(gpu) + outlook.unconfirmed_gib;
    tally.shared_free_gib += outlook.free;
    tally.largest_share_gib = std::max(tally.largest_share_gib, outlook.largest_share_gib);
  } else if (gpu.replicas != 0) {
    tally.slices_total += gpu.replicas;
    tally.slices_allocated += allocated_slices(gpu);
    tally.slices_free += outlook.free;
  } else {
    ++tally.whole_total;
    tally.whole_allocated += gpu.portions().empty() ? 0 : 1;
    tally.whole_free += outlook.free;
  }
}

Tallies tally_of(const std::vector<NodeOverview>& nodes) {
  Tallies tallies;
  for (const NodeOverview& node : nodes) {
    const NodeOutlook outlook = outlook_of(node);
    // Those for which no GPU has room belong to no model.
    std::uint64_t unconfirmed = unconfirmed_gib(node);
    for (std::size_t at = 0; at < outlook.gpus.size(); ++at) {
      const kube::ReportedGpu& gpu = node.report.gpus[at];
      unconfirmed -= outlook.gpus[at].unconfirmed_gib;
      add_gpu(tallies.cluster, gpu, outlook.gpus[at]);
      add_gpu(tallies.by_model[gpu.model], gpu, outlook.gpus[at]);
    }
    tallies.cluster.shared_allocated_gib += unconfirmed;
  }
  return tallies;
}

std::string gib_cell(std::uint64_t gib) {
  return fmt::format("{} GiB", gib);
}

std::string slices_cell(unsigned slices) {
  return fmt::format("{} slice{}", slices, slices == 1 ? "" : "s");
}

std::string use_cell(const PodUse& use) {
  if (use.whole) return "whole";
  return use.slices != 0 ? fmt::format("{}/{} of the time", use.slices, use.slice_of) : gib_cell(use.gib);
}

// For a column that many clusters have no use for.
Rows without_last_column(Rows rows) {
  for (std::vector<std::string>& row : rows) row.pop_back();
  return rows;
}

Rows gpu_rows(const std::vector<NodeOverview>& nodes) {
  Rows rows = {{"NODE", "GPU", "MODEL", "POOL", "ALLOCATED", "TOTAL", "STATUS", "AGE"}};
  bool has_ages = false;
  for (const NodeOverview& node : nodes) {
    const NodeOutlook outlook = outlook_of(node);
    const std::string age = node.age ? age_text(*node.age) : "unknown";
    has_ages |= node.age.has_value();
    for (std::size_t at = 0; at < outlook.gpus.size(); ++at) {
      const kube::ReportedGpu& gpu = node.report.gpus[at];
      const bool sliced = gpu.replicas != 0;
      rows.push_back({node.name, gpu.name, gpu.model, std::string(gpu.pool()),
                      sliced ? slices_cell(allocated_slices(gpu)) : gib_cell(allocated_gib(gpu)),
                      sliced ? slices_cell(gpu.replicas) : gib_cell(gpu.total_gib),
                      std::string(outlook.gpus[at].status), age});
    }
    if (node.unconfirmed.empty()) continue;
    rows.push_back({node.name, "-", "-", "shared", gib_cell(unconfirmed_gib(node)), "-", "unconfirmed", "-"});
  }
  return has_ages ? rows : without_last_column(rows);
}

// Neighbours with one reason, as a card's partitions are, share a row.
Rows reason_rows(const std::vector<NodeOverview>& nodes) {
  Rows rows = {{"NODE", "GPU", "REASON"}};
  for (const NodeOverview& node : nodes) {
    const NodeOutlook outlook = outlook_of(node);
    for (std::size_t first = 0, next = 0; first < outlook.gpus.size(); first = next) {
      const std::string& reason = outlook.gpus[first].reason;
      while (next < outlook.gpus.size() && outlook.gpus[next].reason == reason) ++next;
      const std::string more = next - first > 1 ? fmt::format(" and {} more", next - first - 1) : "";
      if (!reason.empty()) rows.push_back({node.name, node.report.gpus[first].name + more, reason});
    }
    for (const std::string& note : outlook.notes) rows.push_back({node.name, "-", note});
  }
  return rows;
}

Rows pod_rows(const std::vector<NodeOverview>& nodes) {
  Rows rows = {{"NODE", "GPU", "POD", "ALLOCATED", "CLAIM"}};
  bool has_claims = false;
  for (const NodeOverview& node : nodes) {
    const auto add = [&](const std::string& gpu, const UseByPod& pods) {
      for (const auto& [pod, use] : pods) {
        const std::vector<std::string> claims(use.claims.begin(), use.claims.end());
        rows.push_back({node.name, gpu, pod, use_cell(use), claims.empty() ? "-" : join(claims, ",")});
        has_claims |= !claims.empty();
      }
    };
    for (const kube::ReportedGpu& gpu : node.report.gpus) add(gpu.name, by_pod(gpu));
    add("-", unconfirmed_by_pod(node));
  }
  return has_claims ? rows : without_last_column(rows);
}

Rows model_rows(const Tallies& tallies) {
  Rows rows = {{"MODEL", "FREE WHOLE GPUS", "FREE SHARED", "LARGEST SHARE", "FREE SLICES"}};
  for (const auto& [model, tally] : tallies.by_model) {
    rows.push_back({model, fmt::format("{} of {}", tally.whole_free, tally.whole_total),
                    fmt::format("{} of {} GiB", tally.shared_free_gib, tally.shared_total_gib),
                    gib_cell(tally.largest_share_gib), fmt::format("{} of {}", tally.slices_free, tally.slices_total)});
  }
  return tallies.cluster.slices_total != 0 ? rows : without_last_column(rows);
}

Json pods_json(const UseByPod& uses) {
  Json pods = Json::array();
  for (const auto& [pod, use] : uses) {
    const std::size_t slash = pod.find('/');
    pods.push_back({{"namespace", pod.substr(0, slash)}, {"name", pod.substr(slash + 1)}, {"gib", use.gib}});
    if (use.slices != 0) pods.back().update({{"slices", use.slices}, {"slice_of", use.slice_of}});
    if (!use.claims.empty()) pods.back()["claims"] = use.claims;
  }
  return pods;
}

Json tally_json(const Tally& tally) {
  Json json = {{"whole_total", tally.whole_total},
               {"whole_allocated", tally.whole_allocated},
               {"whole_free", tally.whole_free},
               {"shared_total_gib", tally.shared_total_gib},
               {"shared_allocated_gib", tally.shared_allocated_gib},
               {"shared_free_gib", tally.shared_free_gib},
               {"largest_share_gib", tally.largest_share_gib}};
  if (tally.slices_total == 0) return json;
  json["slices_total"] = tally.slices_total;
  json["slices_allocated"] = tally.slices_allocated;
  json["slices_free"] = tally.slices_free;
  return json;
}

Json node_json(const NodeOverview& node) {
  Json gpus = Json::array();
  const NodeOutlook outlook = outlook_of(node);
  for (std::size_t at = 0; at < outlook.gpus.size(); ++at) {
    const kube::ReportedGpu& gpu = node.report.gpus[at];
    gpus.push_back({{"name", gpu.name},
                    {"model", gpu.model},
                    {"pool", gpu.pool()},
                    {"healthy", gpu.healthy},
                    {"status", outlook.gpus[at].status},
                    {"allocated_gib", allocated_gib(gpu)},
                    {"total_gib", gpu.total_gib},
                    {"pods", pods_json(by_pod(gpu))}});
    if (!gpu.fault.empty()) gpus.back()["fault"] = gpu.fault;
    if (!outlook.gpus[at].reason.empty()) gpus.back()["reason"] = outlook.gpus[at].reason;
    if (gpu.replicas == 0) continue;
    gpus.back().update({{"allocated_slices", allocated_slices(gpu)}, {"total_slices", gpu.replicas}});
  }
  return {{"name", node.name},
          {"schedulable", node.schedulable},
          {"ready", node.ready},
          {"reported", node.age ? Json(utc_text(node.report.time * 1000)) : Json()},
          {"age_seconds", or_null(node.age)},
          {"stale", node.stale},
          {"notes", outlook.notes},
          {"gpus", std::move(gpus)},
          {"unconfirmed", pods_json(unconfirmed_by_pod(node))}};
}

}  // namespace

std::string overview_table(const std::vector<NodeOverview>& nodes, bool with_pods) {
  const Tallies tallies = tally_of(nodes);
  const Tally& sum = tallies.cluster;
  const std::string slices =
      sum.slices_total != 0 ? fmt::format(", {} of {} time slices", sum.slices_allocated, sum.slices_total) : "";
  const Rows reasons = reason_rows(nodes);
  return fmt::format("{}{}\nAllocated: {} of {} whole GPUs, {} of {} GiB shared{}\n\n{}{}",
                     aligned_table(gpu_rows(nodes)), reasons.size() > 1 ? "\n" + aligned_table(reasons) : "",
                     sum.whole_allocated, sum.whole_total, sum.shared_allocated_gib, sum.shared_total_gib, slices,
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
