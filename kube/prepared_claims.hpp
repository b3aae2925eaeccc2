#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "core/holdings/assignment.hpp"

// The ResourceClaims that rocport-dra has prepared on this node, a file for each. They name GPUs by their stable names
// and hold no node's number, so they stay true across a reboot.
namespace rocport::kube {

constexpr std::string_view kDraDriver = "gpu.amd.com";

// "pci-0000-3d-00-0-p3", since a device's name may have no dot. A device that is renamed while it is allocated is
// handed out again, so the format must not change.
std::string dra_device_name(std::string_view gpu_name);

// One result of a claim's allocation.
struct ClaimedDevice {
  std::string request;
  // Its stable name.
  std::string gpu;
  Portion portion;
  // The scheduler's, for a part of a GPU.
  std::string share_id;
  // It books nothing, and is not billed.
  bool admin_access = false;
  // The claim's parameters; empty where it has none.
  std::string rocm;
  std::string group;

  bool operator==(const ClaimedDevice&) const = default;
};

struct PreparedClaim {
  std::string uid;
  std::string claim_namespace;
  std::string name;
  // The names of the pods that it was reserved for then, by their UIDs. The driver does not hear of later ones.
  std::map<std::string, std::string> pods;
  std::vector<ClaimedDevice> devices;

  bool has_gpu(const std::string& gpu) const;
  bool operator==(const PreparedClaim&) const = default;
};

// By UID.
using PreparedClaims = std::map<std::string, PreparedClaim>;

// Both are in the kubelet's root folder, so they last as long as the kubelet's own record of the claims.
std::string dra_driver_folder(const std::string& kubelet_root);
std::string prepared_claims_folder(const std::string& kubelet_root);

std::string prepared_claim_text(const PreparedClaim& claim);
// Skips fields that it does not know; another version is an error.
PreparedClaim parse_prepared_claim(std::string_view text);

// Reads the folder, in which a claim's file is named by its UID. It parses only what has changed since the last time.
class PreparedClaimsReader {
 public:
  // None if there is no such folder. A file that makes no sense, as after a crash, is logged once and left out.
  const PreparedClaims& read(const std::string& folder);

 private:
  std::map<std::string, std::tuple<std::uint64_t, std::int64_t, std::int64_t>> stamps_;
  PreparedClaims claims_;
};

}  // namespace rocport::kube
