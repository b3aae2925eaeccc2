#include "kube/claim_references.hpp"

#include <map>

#include "core/sys/json.hpp"
#include "kube/sidecar.hpp"

namespace rocport::kube {

std::vector<ClaimReference> claim_references(const Json& pod) {
  const Json& spec = member(pod, "spec");
  const Json& status = member(pod, "status");
  std::vector<ClaimReference> references;
  std::map<std::string_view, std::string> claims;
  // The status names those that were made from templates.
  for (const Json* list : {&member(spec, "resourceClaims"), &member(status, "resourceClaimStatuses")}) {
    for (const Json& each : *list) {
      const std::string claim(text_member(each, "resourceClaimName"));
      if (!claim.empty() && claims.emplace(text_member(each, "name"), claim).second) references.push_back({claim});
    }
  }
  const Json& extended = member(status, "extendedResourceClaimStatus");
  for (const std::string_view list : {"initContainers", "containers"}) {
    for (const Json& container : member(spec, list)) {
      const std::string name(text_member(container, "name"));
      const bool transient = list == "initContainers" && !is_sidecar(container);
      const auto add = [&](std::string_view claim, std::string_view request) {
        references.push_back({std::string(claim), name, std::string(request), transient});
      };
      for (const Json& each : member(member(container, "resources"), "claims")) {
        const auto claim = claims.find(text_member(each, "name"));
        if (claim != claims.end()) add(claim->second, text_member(each, "request"));
      }
      for (const Json& each : member(extended, "requestMappings")) {
        if (text_member(each, "containerName") != name) continue;
        add(text_member(extended, "resourceClaimName"), text_member(each, "requestName"));
      }
    }
  }
  return references;
}

}  // namespace rocport::kube
