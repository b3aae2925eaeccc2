#pragma once

#include <deque>
#include <string>

#include "usage/coverage.hpp"
#include "usage/database.hpp"
#include "usage/grouping.hpp"
#include "usage/tallies.hpp"

// From one ledger's rows to figures.
namespace rocport::usage {

struct Query {
  Period period;
  Grouping grouping;
};

// Asks a database for the ranges of the steady clock in which it has counted a holding, given the key.
constexpr const char* kCountedTime =
    "SELECT steady_end_ms - (end_ms - start_ms), steady_end_ms FROM holdings WHERE key = ?";

// Adds the ledger's time in the period, less what any of the statements in `counted` has. Rows that name no node are
// `first_node`'s. The ledger is from open_for_report().
void scan_ledger(const Database& ledger, const std::string& first_node, const Query& query,
                 std::deque<Statement>& counted, Tallies& tallies, Coverage& coverage);

}  // namespace rocport::usage
