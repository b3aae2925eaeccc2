#pragma once

#include <optional>
#include <string>

#include "agent/recorder/run_watch.hpp"
#include "agent/recorder/tracker.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {

struct KubeletAnswer {
  std::vector<Assignment> assignments;
  Instant time;
};

// Carries holdings from /run to the ledger, in an order that a kill at any point leaves right: save the tracker, commit
// the ledger, remove the holding files, forget. Each step can be done twice.
class LedgerWriter {
 public:
  // Fails if another agent keeps the books.
  explicit LedgerWriter(const HostPaths& paths);

  void set_gpus(const usage::BilledGpus& gpus) { tracker_.set_gpus(gpus); }

  // Looks, and writes the ledger if it is time to or this is the `last` round. Trouble with the ledger is logged.
  void do_round(const std::vector<KubeletAnswer>& answers, Instant now, bool last);

  // Until the next round is due, or `wake` is readable.
  void wait(const Fd& wake);

  const Tracker& tracker() const { return tracker_; }
  bool writable() const { return ledger_trouble_.is_clear(); }
  unsigned damaged_ledgers() const { return damaged_ledgers_; }

 private:
  void save_tracker();
  bool write_is_due(Instant now) const;
  void write_ledger();
  void write_or_replace_ledger();
  void try_to_write_ledger(Instant now);

  HostPaths paths_;
  Fd lock_;
  Tracker tracker_;
  RunWatch watch_;
  bool pages_checked_ = false;
  unsigned damaged_ledgers_ = 0;
  std::optional<std::int64_t> last_write_ms_;
  std::size_t intervals_written_ = 0;
  std::string saved_text_;
  LogOnce ledger_trouble_;
  LogOnce save_trouble_;
};

}  // namespace rocport::agent
