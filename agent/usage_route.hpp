#pragma once

#include <functional>
#include <string>

#include "agent/cluster_link.hpp"
#include "http/server.hpp"

namespace rocport::agent {

// GET /usage, for `kubectl rocport usage`.
http::HttpRoute usage_route(const std::string& ledger, ClusterLink& cluster,
                            const std::function<usage::Unwritten()>& unwritten);

}  // namespace rocport::agent
