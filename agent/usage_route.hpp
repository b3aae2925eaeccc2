#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/cluster_link.hpp"
#include "http/server.hpp"

namespace rocport::agent {

// GET /usage, for `kubectl rocport usage`. `unwritten` gives the watches that the ledger is yet to have.
http::HttpRoute usage_route(const std::string& ledger, ClusterLink& cluster,
                            const std::function<std::vector<usage::Watch>()>& unwritten);

}  // namespace rocport::agent
