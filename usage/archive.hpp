#pragma once

#include <cstdint>
#include <string>

// Copying a ledger and shortening it, while the agent goes on writing.
namespace rocport::usage {

// A consistent copy, which appears whole or not at all and replaces no file. "-" is standard output.
// A `node` that is not empty names the node of a ledger of version 1, and makes the copy one of the present version.
void export_ledger(const std::string& path, const std::string& target, const std::string& node);

// Deletes the rows that ended by `before_ms`, and returns how many. Reports then name the time before it as a gap.
std::int64_t prune_ledger(const std::string& path, std::int64_t before_ms, bool dry_run);

}  // namespace rocport::usage
