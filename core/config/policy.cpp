#include "core/config/policy.hpp"

#include <fmt/core.h>

namespace rocport::inline core {

Policies resolve_pools(const std::vector<Pool>& pools, const std::vector<Gpu>& gpus) {
  Policies policies;
  for (const Gpu& gpu : gpus) {
    std::optional<Policy> policy;
    for (const Pool& pool : pools) {
      if (!selects(pool.gpus, gpu)) continue;
      if (policy && policies.conflict.empty()) {
        policies.conflict =
            fmt::format("two [[pool]] tables of the settings name {}; a GPU is in one pool only", gpu.name);
      }
      if (!policy) policy = pool.policy;
      policy->exclusive |= pool.policy.exclusive;
    }
    policies.of_gpus.push_back(policy.value_or(Policy()));
  }
  return policies;
}

}  // namespace rocport::core
