#pragma once

#include <string>
#include <vector>

#include "usage/database.hpp"
#include "usage/interval.hpp"

// The SQLite file of who held which GPU. docs/billing.md describes its tables.
namespace rocport::usage {

// Throws DamagedDatabase if it is no ledger, and a plain Error if a later release wrote it.
void check_ledger_version(const Database& ledger);

// Makes an empty ledger appear whole, or not at all.
void create_ledger(const std::string& path, const std::string& node);

// Reads every page.
void check_ledger_pages(const Database& ledger);

// Brings the ledger up to these intervals, in one transaction that is on the disk when it returns. Writing an interval
// again adds only the time that the ledger lacks. Holdings left open by anyone else are closed where they stand.
// After an error, close the database.
void write_intervals(const Database& ledger, const std::vector<UsageInterval>& intervals);

// Renames a damaged ledger, with its journal, and returns the new path.
std::string set_ledger_aside(const std::string& path);
unsigned count_ledgers_set_aside(const std::string& path);

}  // namespace rocport::usage
