#pragma once

#include <string>
#include <string_view>

#include "usage/database.hpp"

// The SQLite file of who held which GPU. docs/reference/ledger.md describes its tables.
namespace rocport::usage {

constexpr std::int64_t kLedgerVersion = 2;

// Returns it. Throws DamagedDatabase if it is no ledger, and a plain Error if a later release wrote it.
std::int64_t check_ledger_version(const Database& ledger);

// Makes an empty ledger appear whole, or not at all.
void create_ledger(const std::string& path, const std::string& node);

// Reads every page.
void check_ledger_pages(const Database& ledger);

// Version 1 took the host's name for the node's, which under the chart is that of the agent's pod.
bool is_named_after_pod(std::string_view node);

// From version 1, in one transaction, with all that it holds booked to `node`. A later version is left as it is.
void migrate_ledger(const Database& ledger, const std::string& node);

// The node of the rows that name none.
std::string first_node_of(const Database& ledger);

// For a command: it checks the file, and waits for the agent's writes.
Database open_ledger(const std::string& path);
// The same in one transaction, so that the agent cannot add a GPU between the reading of two tables.
Database open_for_report(const std::string& path);

// Renames a damaged ledger, with its journal, and returns the new path.
std::string set_ledger_aside(const std::string& path);
unsigned count_ledgers_set_aside(const std::string& path);

}  // namespace rocport::usage
