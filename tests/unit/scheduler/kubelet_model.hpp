#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "kube/fit.hpp"
#include "kube/node_report.hpp"
#include "scheduler/pod.hpp"

namespace rocport::scheduler {

// The kubelet's device manager with our plugin and agent, device id by device id. It knows nothing of claims.
class KubeletModel {
 public:
  explicit KubeletModel(std::vector<std::uint64_t> total_gib) : total_gib_(std::move(total_gib)) {}

  // False where the kubelet would fail the pod with UnexpectedAdmissionError.
  bool admit(const std::string& pod, const std::vector<ContainerShare>& containers) {
    std::vector<Id> reusable;
    for (const ContainerShare& container : containers) {
      std::vector<Id> ids;
      while (ids.size() < container.gib && !reusable.empty()) {
        ids.push_back(reusable.back());
        reusable.pop_back();
      }
      if (!add_preferred(ids, container.gib)) return false;
      if (std::ranges::count(ids, ids.front().gpu, &Id::gpu) != std::ssize(ids)) return false;
      for (const Id& id : ids) owners_[id] = pod;
      if (container.transient) {
        reusable.insert(reusable.end(), ids.begin(), ids.end());
      } else {
        listed_.push_back(
            {ids.front().gpu, {{.pod = pod, .container = container.name}, "", Portion::memory(container.gib)}});
      }
    }
    return true;
  }

  void end(const std::string& pod) {
    std::erase_if(owners_, [&](const auto& each) { return each.second == pod; });
    std::erase_if(listed_, [&](const auto& each) { return each.second.holder.pod == pod; });
  }

  std::vector<std::uint64_t> free_gib() const {
    std::vector<std::uint64_t> free = total_gib_;
    for (const auto& [id, pod] : owners_) --free[id.gpu];
    return free;
  }

  kube::NodeReport report() const {
    kube::NodeReport report;
    for (const unsigned total : total_gib_) report.gpus.push_back({.shared = true, .total_gib = total});
    for (const auto& [gpu, holder] : listed_) report.gpus[gpu].holders.push_back(holder);
    return report;
  }

 private:
  struct Id {
    std::size_t gpu = 0;
    std::uint64_t unit = 0;
    bool operator<(const Id& other) const { return std::pair(gpu, unit) < std::pair(other.gpu, other.unit); }
  };

  // The plugin stays on the GPU of the ids that it must include.
  bool add_preferred(std::vector<Id>& ids, std::uint64_t wanted) const {
    const auto gpu = ids.empty() ? kube::best_fit(free_gib(), wanted) : ids.front().gpu;
    for (std::uint64_t unit = 0; gpu && unit < total_gib_[*gpu] && ids.size() < wanted; ++unit) {
      if (!owners_.contains({*gpu, unit})) ids.push_back({*gpu, unit});
    }
    return ids.size() == wanted;
  }

  std::vector<std::uint64_t> total_gib_;
  std::map<Id, std::string> owners_;
  std::vector<std::pair<std::size_t, Assignment>> listed_;
};

}  // namespace rocport::scheduler
