#pragma once

#include <map>
#include <string>
#include <vector>

// What a ResourceClaim adds to its GPUs' lasting names, as a CDI spec of its own beside rocport's. Engines read the
// folder again only for a name that they do not know, so the claim's UID is in each name.
namespace rocport::cdi {

struct ClaimExtras {
  // As "NAME=value".
  std::vector<std::string> variables;
  // As the annotations rocport.rocm and rocport.group; empty for none.
  std::string rocm;
  std::string group;
};

// By the place of the device in its claim.
using ExtrasByDevice = std::map<std::size_t, ClaimExtras>;

std::string dra_cdi_name(const std::string& claim_uid, std::size_t device);

// With no extras the claim has no spec, and one that it had is removed.
void keep_dra_spec(const std::string& folder, const std::string& claim_uid, const ExtrasByDevice& extras,
                   const std::string& hook_path);

}  // namespace rocport::cdi
