#include "agent/tenants.hpp"

#include <algorithm>
#include <set>
#include <tuple>

namespace rocport::agent {
namespace {

// Memory is a limit only for a container that has nothing else of the GPU.
Portion combined(Portion one, Portion other) {
  if (one.is_memory() && other.is_memory()) return Portion::memory(one.amount + other.amount);
  return one.is_memory() || other.is_whole() ? other : one;
}

std::uint64_t bytes_of(const ClaimedPart& part) {
  return std::uint64_t{part.portion.value_or(Portion()).amount} << kGibShift;
}

}  // namespace

std::vector<Tenant> tenants_of(const std::vector<Assignment>& pods, const std::vector<ClaimedPart>& claims,
                               const std::vector<usage::UsageInterval>& intervals) {
  std::vector<Tenant> tenants;
  std::map<std::tuple<std::string, std::string, std::string>, std::size_t> places;
  // Returns the tenant, and whether it is new.
  const auto add = [&](const Assignment& each) {
    const auto [place, is_new] =
        places.try_emplace({each.holder.qualified_pod(), each.holder.container, each.gpu}, tenants.size());
    if (is_new) tenants.push_back({each});
    return std::pair(&tenants[place->second], is_new);
  };
  for (const Assignment& pod : pods) add(pod);
  for (std::size_t at = 0; at < claims.size(); ++at) {
    const ClaimedPart& part = claims[at];
    const Portion portion = part.admin_access ? Portion() : part.portion.value_or(Portion());
    for (const Holder& user : part.users) {
      const auto [tenant, is_new] = add({user, part.gpu, portion});
      if (!is_new) tenant->portion = combined(tenant->portion, portion);
      tenant->only_watches = part.admin_access && (is_new || tenant->only_watches);
      tenant->claims.push_back(at);
    }
  }
  for (const usage::UsageInterval& interval : intervals) {
    if (!interval.kubernetes) add(interval.assignment);
  }
  return tenants;
}

// A tenant's fellows are those with which it has a share in common. If they use more than all their shares together,
// each that is above an equal part is to blame, and there is at least one.
void judge_joint_use(NodeState& state) {
  for (Tenant& tenant : state.tenants) {
    if (!tenant.portion.is_memory() || tenant.holder.pod_uid.empty()) continue;
    std::uint64_t equal_part = 0;
    for (const std::size_t at : tenant.claims) equal_part += bytes_of(state.claims[at]) / state.claims[at].users.size();
    if (tenant.claims.empty() || tenant.used_bytes <= equal_part) continue;
    std::uint64_t used = 0;
    std::set<std::size_t> shares;
    for (const Tenant& fellow : state.tenants) {
      // With no UID, its reading may be another pod's.
      if (!fellow.portion.is_memory() || fellow.holder.pod_uid.empty()) continue;
      if (std::ranges::find_first_of(fellow.claims, tenant.claims) == fellow.claims.end()) continue;
      used += fellow.used_bytes;
      shares.insert(fellow.claims.begin(), fellow.claims.end());
    }
    std::uint64_t booked = 0;
    for (const std::size_t at : shares) booked += bytes_of(state.claims[at]);
    tenant.overruns_jointly = used > booked;
  }
}

}  // namespace rocport::agent
