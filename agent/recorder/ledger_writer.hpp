#pragma once

#include <optional>
#include <string>

#include "agent/recorder/ledger_commit.hpp"
#include "agent/recorder/run_watch.hpp"
#include "core/sys/errand.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {

struct KubeletAnswer {
  std::vector<Assignment> assignments;
  Instant time;
  PodsByUid pods;
  std::vector<ClaimedPart> claims;
};

// Carries holdings from /run to the ledger, in an order that a kill at any point leaves right: save the tracker, commit
// the ledger, remove the holding files, forget. Each step can be done twice.
class LedgerWriter {
 public:
  // Fails if another agent keeps the books.
  LedgerWriter(const HostPaths& paths, const std::string& node);

  // Looks, and writes the ledger if it is time to or this is the `last` round. Trouble with the ledger is logged, and a
  // disk that hangs holds up one round.
  void do_round(const std::vector<KubeletAnswer>& answers, Instant now, bool last);

  // Until the next round is due, or `wake` is readable.
  void wait(const Fd& wake);

  Tracker& tracker() { return tracker_; }
  const Tracker& tracker() const { return tracker_; }
  bool writable() const { return ledger_trouble_.is_clear(); }
  bool is_writing() const { return commit_.is_outstanding(); }
  bool has_stalled() const { return commit_.has_stalled(); }
  // Whether the ledger has all that has happened, though not all the time that has passed.
  bool is_current() const { return writable() && !backlog_remains_; }
  unsigned damaged_ledgers() const { return damaged_ledgers_; }
  // Since construction.
  std::uint64_t lost_holdings() const;

 private:
  void save_tracker();
  bool write_is_due(Instant now) const;
  void write_ledger(Instant now);
  void shed_load();
  void count_loss(const usage::Loss& loss, std::string_view cause);

  HostPaths paths_;
  std::string node_;
  Fd lock_;
  Tracker tracker_;
  RunWatch watch_;
  Errand<Committed> commit_;
  bool pages_checked_ = false;
  bool backlog_remains_ = false;
  unsigned damaged_ledgers_ = 0;
  std::optional<std::int64_t> last_write_ms_;
  std::size_t intervals_written_ = 0;
  std::map<std::string, std::uint64_t> holdings_of_loss_;
  std::string saved_text_;
  LogOnce ledger_trouble_;
  LogOnce save_trouble_;
};

}  // namespace rocport::agent
