#pragma once

#include <vector>

#include "http/server.hpp"
#include "scheduler/binder.hpp"
#include "scheduler/cluster.hpp"
#include "scheduler/informers.hpp"

namespace rocport::scheduler {

// kube-scheduler's extender protocol: /filter, /prioritize and /bind, and /healthz and /readyz for probes.
std::vector<http::HttpRoute> extender_routes(Binder& binder, Cluster& cluster, const Informers& informers,
                                             Strategy strategy);

}  // namespace rocport::scheduler
