#include "core/config/policy.hpp"

#include <fmt/core.h>

namespace rocport::inline core {

Policies resolve_pools(const std::vector<Pool>& pools, const std::vector<Gpu>& gpus) {
  Policies policies;
  for (const Gpu& gpu : gpus) {
    std::optional<Policy> policy;
    bool offered = true;
    for (const Pool& pool : pools) {
      if (!selects(pool.gpus, gpu)) continue;
      offered &= pool.policy.offered;
      if (!pool.policy.offered && pool.policy.sharing == Sharing::none && !pool.policy.exclusive) continue;
      if (policy && policies.conflict.empty()) {
        policies.conflict =
            fmt::format("two [[pool]] tables of the settings name {}; a GPU is in one pool only", gpu.name);
      }
      if (!policy) policy = pool.policy;
      policy->exclusive |= pool.policy.exclusive;
    }
    policies.of_gpus.emplace_back(policy.value_or(Policy())).offered = offered;
  }
  return policies;
}

std::vector<std::string> kept_back(const std::vector<Pool>& pools, const std::vector<Gpu>& gpus) {
  const Policies policies = resolve_pools(pools, gpus);
  std::vector<std::string> names;
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    if (!policies.of_gpus[at].offered) names.push_back(gpus[at].name);
  }
  return names;
}

}  // namespace rocport::core
