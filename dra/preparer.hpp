#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "dra/claim.hpp"
#include "dra/claim_store.hpp"
#include "dra/devices.hpp"
#include "dra/kubelet_grants.hpp"
#include "kube/api/client.hpp"

namespace rocport::dra {

// Prepares and unprepares claims. Safe from any thread.
class Preparer {
 public:
  Preparer(const DraOptions& options, const std::string& kubelet_root, NodeView& node, AccessReader read_access);

  // It trusts no earlier answer: the claim and the hardware are looked at each time.
  kube::PreparedClaim prepare(const ClaimName& asked);
  // Needs neither a GPU nor the API server.
  void unprepare(const std::string& uid);

  // Unless `reason` is empty, only claims that were prepared before are prepared. It waits for a claim that is being
  // written down, so that none is granted once it has returned.
  void refuse_new_claims(const std::string& reason);

  // Who has the GPUs now. It also puts back the claims' CDI specs.
  NodeState survey(const NodeLook& node);

  // Drops those of these claims that have ended without a word from the kubelet, as when that has lost its records.
  void forget_ended(const std::set<std::string>& uids);

  // Ends every wait for the API server.
  void stop();

 private:
  std::shared_ptr<kube::ApiClient> api();
  Json fetch(const std::string& claim_namespace, const std::string& name);
  bool has_ended(const kube::PreparedClaim& claim, const kube::PreparedClaims& prepared);

  const DraOptions& options_;
  NodeView& node_;
  const AccessReader read_access_;
  KubeletGrants grants_;
  ClaimStore store_;
  // The store's turn guards these three.
  std::string refusal_ = "rocport-dra is starting";
  Strangers strangers_;
  LogOnce survey_trouble_;
  std::mutex api_mutex_;
  kube::ApiAccess access_;
  std::shared_ptr<kube::ApiClient> api_;
  std::chrono::steady_clock::time_point access_due_;
  bool stopped_ = false;
};

}  // namespace rocport::dra
