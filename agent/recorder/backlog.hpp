#pragma once

#include <string>
#include <vector>

#include "core/sys/fd.hpp"
#include "usage/interval.hpp"

// Ended intervals that wait in /run, a batch to a file, so that a ledger that cannot be written costs no memory of
// ours.
namespace rocport::agent {

// About 80,000 holdings. In a pod, these pages count against the agent's limit.
constexpr std::size_t kLargestBacklog = 64 * kMiB;

// Fails if the backlog, or /run, has no room for them.
void add_to_backlog(const HostPaths& paths, const std::vector<usage::UsageInterval>& intervals);

// The paths of its files, oldest first.
std::vector<std::string> backlog_files(const HostPaths& paths);
std::vector<usage::UsageInterval> read_backlog_file(const std::string& path);

}  // namespace rocport::agent
