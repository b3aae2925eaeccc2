#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "core/sys/fd.hpp"
#include "dra/node_view.hpp"
#include "kube/prepared_claims.hpp"

namespace rocport::dra {

// What the kubelet hands to the engine for a device of the claim.
std::vector<std::string> cdi_names_of(const kube::PreparedClaim& claim, std::size_t device);

// The files of prepared claims, and their CDI specs. During an update two drivers share them.
class ClaimStore {
 public:
  ClaimStore(const std::string& kubelet_root, std::string cdi_folder);

  // Keeps other threads and drivers out for as long as it lives. All the rest needs it.
  struct Turn {
    std::unique_lock<std::mutex> thread;
    Fd process;
  };
  [[nodiscard]] Turn take_turn();

  const kube::PreparedClaims& read() { return reader_.read(folder_); }
  void put(const kube::PreparedClaim& claim, const NodeLook& node);
  // It succeeds for a claim that it does not have.
  void remove(const std::string& uid);
  // The kubelet does not prepare a claim again when a container restarts, so its spec must outlast the loss of /run.
  void restore_specs(const NodeLook& node);

 private:
  const std::string folder_;
  const std::string lock_path_;
  const std::string cdi_folder_;
  std::mutex mutex_;
  kube::PreparedClaimsReader reader_;
};

}  // namespace rocport::dra
