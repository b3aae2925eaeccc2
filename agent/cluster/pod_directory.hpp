#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "agent/recorder/pod_facts.hpp"
#include "kube/api/informer.hpp"
#include "kube/kubelet/claim_use.hpp"

namespace rocport::agent {

struct KnownPod : PodFacts {
  std::vector<kube::ClaimReference> claims;
};

// Follows this node's pods that ask for GPUs or have claims, and the labels of namespaces.
class PodDirectory {
 public:
  PodDirectory(const kube::ApiAccess& access, const std::string& node);

  // Until the pods have been listed, or refused.
  void wait_for_sync(std::chrono::seconds longest) const;
  PodsByUid pods() const;
  std::vector<kube::ClaimingPod> claiming_pods() const;

 private:
  // What an informer has passed on.
  template <typename Value>
  struct Mirror {
    std::map<std::string, Value> known;
    // What the present list has not yet shown.
    std::set<std::string> doubtful;
  };

  template <typename Value>
  kube::Collection mirror_of(const std::string& name, const std::string& path, Mirror<Value>& mirror,
                             std::pair<std::string, std::optional<Value>> (*read)(const Json&));

  mutable std::mutex mutex_;
  Mirror<KnownPod> pods_;
  Mirror<std::string> namespace_labels_;
  kube::ApiClient api_;
  kube::Informer pod_informer_;
  kube::Informer namespace_informer_;
};

}  // namespace rocport::agent
