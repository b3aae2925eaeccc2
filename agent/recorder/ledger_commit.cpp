#include "agent/recorder/ledger_commit.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>

#include "agent/recorder/backlog.hpp"
#include "core/holdings/ended.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "usage/booking.hpp"
#include "usage/ledger.hpp"
#include "usage/ledger_set.hpp"

namespace rocport::agent {
namespace {

// Bounds the memory and the length of one write.
constexpr std::size_t kMostIntervalsFromBacklog = 4000;

// Version 1 knew only the host's name. A ledger that has come from another machine keeps that.
std::string node_of_version_1(const usage::Database& ledger, const Commit& commit) {
  utsname names{};
  uname(&names);
  const std::string name = usage::first_node_of(ledger);
  const bool is_ours = usage::is_named_after_pod(name) || name == names.nodename ||
                       usage::boots_of(ledger).contains(commit.state.boot_id);
  return is_ours ? commit.node : name;
}

void write_ledger(const Commit& commit, const usage::Bookings& bookings) {
  const std::string path = commit.paths.ledger();
  if (!status_of(path) && errno == ENOENT) usage::create_ledger(path, commit.node);
  // Opened for each write, so that a ledger that was moved or restored meanwhile is noticed.
  const usage::Database ledger(path);
  // A report holds its lock while it reads.
  ledger.execute("PRAGMA busy_timeout = 2000");
  const std::int64_t version = usage::check_ledger_version(ledger);
  if (commit.checks_pages) usage::check_ledger_pages(ledger);
  if (version == 1) {
    usage::migrate_ledger(ledger, node_of_version_1(ledger, commit));
    log_event("migrated the ledger to version {}", usage::kLedgerVersion);
  }
  usage::write_bookings(ledger, bookings);
}

void write_or_replace_ledger(const Commit& commit, const usage::Bookings& bookings) {
  try {
    write_ledger(commit, bookings);
  } catch (const usage::DamagedDatabase& damage) {
    const std::string kept = usage::set_ledger_aside(commit.paths.ledger());
    log_event("{}. It is kept as {}, and a new ledger begins", damage.what(), kept);
    write_ledger(commit, bookings);
  }
}

// Returns the files that it has read, and leaves the others in `files`.
std::vector<std::string> take_from_backlog(std::vector<std::string>& files, usage::Bookings& bookings) {
  std::vector<std::string> taken;
  while (!files.empty() && bookings.intervals.size() < kMostIntervalsFromBacklog) {
    const std::string& path = taken.emplace_back(files.front());
    files.erase(files.begin());
    try {
      std::ranges::move(read_backlog_file(path), std::back_inserter(bookings.intervals));
    } catch (const Error& error) {
      log_event("{}; it is kept as {}.damaged", error.what(), path);
      std::rename(path.c_str(), (path + ".damaged").c_str());
    }
  }
  return taken;
}

void commit_all(Commit& commit, Committed& result) {
  usage::Bookings bookings{.losses = commit.state.losses};
  std::vector<std::string> backlog = backlog_files(commit.paths);
  const std::vector<std::string> taken = take_from_backlog(backlog, bookings);
  std::ranges::copy(commit.state.intervals, std::back_inserter(bookings.intervals));
  // The ledger vouches for a time only when it has all of it.
  result.backlog_remains = !backlog.empty();
  if (result.backlog_remains) commit.state.watches.clear();
  bookings.watches = commit.state.watches;
  const std::optional<DroppedHoldings> dropped = read_dropped_holdings(commit.paths);
  if (dropped) {
    bookings.losses.push_back({fmt::format("{}.dropped.{}", commit.state.boot_id, dropped->first_ms), commit.node,
                               dropped->first_ms, dropped->last_ms, static_cast<std::int64_t>(dropped->count)});
    result.dropped = bookings.losses.back();
  }
  write_or_replace_ledger(commit, bookings);
  for (const std::string& path : taken) unlink(path.c_str());
  if (dropped) forget_dropped_holdings(commit.paths, *dropped);
}

}  // namespace

Committed commit_to_ledger(Commit commit) {
  Committed result;
  try {
    commit_all(commit, result);
    result.state = std::move(commit.state);
  } catch (const Error& error) {
    result.trouble = error.what();
  }
  result.damaged_ledgers = usage::count_ledgers_set_aside(commit.paths.ledger());
  return result;
}

}  // namespace rocport::agent
