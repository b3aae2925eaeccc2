#include "agent/recorder/ledger_writer.hpp"

#include <algorithm>

#include "agent/recorder/backlog.hpp"
#include "agent/recorder/tracker_file.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {
namespace {

constexpr int kRoundMs = 1000;
// The most that a power cut loses is this, a round, and the time that the disk takes.
constexpr std::int64_t kHeartbeatMs = 4000;
// With no holder, all that a write records is that the agent was there.
constexpr std::int64_t kIdleHeartbeatMs = 30'000;
// Short enough that the next look still counts as close to this one.
constexpr std::chrono::seconds kWritePatience{3};
// More ended intervals or finished runs than these go to the backlog.
constexpr std::size_t kMostUnwritten = 200;

std::string tracker_path(const HostPaths& paths) {
  return paths.run + "/tracker.json";
}

TrackerState load_tracker(const HostPaths& paths) {
  const std::string path = tracker_path(paths);
  const std::optional<std::string> text = read_file_if_present(path, 256 * kMiB);
  try {
    return text ? parse_tracker_state(*text, path) : TrackerState();
  } catch (const Error& error) {
    log_event("{}; starting again from the holding files", error.what());
    return {};
  }
}

bool has_ended(const usage::UsageInterval& interval) {
  return interval.ending != usage::Ending::open;
}

}  // namespace

LedgerWriter::LedgerWriter(const HostPaths& paths, const std::string& node)
    : paths_(paths),
      node_(node),
      lock_(lock_file(paths.run + "/ledger.lock", {})),
      tracker_(load_tracker(paths), read_boot_id(paths), node),
      watch_(paths) {}

void LedgerWriter::do_round(const std::vector<KubeletAnswer>& answers, Instant now, bool last) {
  watch_.look(tracker_, now);
  for (const KubeletAnswer& answer : answers) {
    tracker_.set_assignments(answer.assignments, answer.time);
    tracker_.set_claims(answer.claims, answer.time);
    // Where we cannot write in /run, neither can the hook.
    tracker_.describe_pods(answer.pods, watch_.sees_all() && save_trouble_.is_clear());
  }
  tracker_.end_look();
  save_tracker();
  if (last || is_writing() || write_is_due(now)) write_ledger(now);
  if (!writable() || is_writing()) shed_load();
}

void LedgerWriter::wait(const Fd& wake) {
  watch_.wait(wake, kRoundMs);
}

void LedgerWriter::save_tracker() {
  std::string text = tracker_text(tracker_.state());
  if (text == saved_text_) return;
  try {
    write_atomically(tracker_path(paths_), text, {.mode = 0600, .durable = false});
    saved_text_ = std::move(text);
    save_trouble_.clear();
  } catch (const Error& error) {
    save_trouble_.say(error.what());
  }
}

// Starts and ends are written within a second, however many come; the mere passing of time less often.
bool LedgerWriter::write_is_due(Instant now) const {
  if (!last_write_ms_) return true;
  const TrackerState& state = tracker_.state();
  const bool news = !is_current() || !state.finished.empty() || state.intervals.size() != intervals_written_ ||
                    std::ranges::any_of(state.intervals, has_ended);
  return now.steady_ms - *last_write_ms_ >= (news                      ? kRoundMs
                                             : state.intervals.empty() ? kIdleHeartbeatMs
                                                                       : kHeartbeatMs);
}

void LedgerWriter::write_ledger(Instant now) {
  last_write_ms_ = now.steady_ms;
  try {
    Commit commit{paths_, node_, is_writing() ? TrackerState() : tracker_.state(), !pages_checked_};
    const std::optional<Committed> done =
        commit_.run([own = std::move(commit)]() mutable { return commit_to_ledger(std::move(own)); }, kWritePatience);
    if (has_stalled()) fail("writing {} has not returned", paths_.ledger());
    if (!done) return;
    damaged_ledgers_ = done->damaged_ledgers;
    if (done->dropped) count_loss(*done->dropped, "there was no room in /run while the agent was away");
    if (!done->trouble.empty()) throw Error(done->trouble);
    pages_checked_ = true;
    backlog_remains_ = done->backlog_remains;
    watch_.remove_files(done->state.finished);
    tracker_.forget(done->state);
    intervals_written_ = done->state.intervals.size() - std::ranges::count_if(done->state.intervals, has_ended);
    if (ledger_trouble_.clear()) log_line("the ledger is up to date again");
  } catch (const Error& error) {
    ledger_trouble_.say(fmt::format("{}; holdings wait in {}", error.what(), paths_.run));
  }
}

void LedgerWriter::shed_load() {
  const TrackerState& state = tracker_.state();
  const std::size_t ended = std::ranges::count_if(state.intervals, has_ended);
  if (std::max(ended, state.finished.size()) < kMostUnwritten) return;
  TrackerState shed{.finished = state.finished};
  std::ranges::copy_if(state.intervals, std::back_inserter(shed.intervals), has_ended);
  // First, so that their pages make room. The saved tracker has all that they told.
  watch_.remove_files(shed.finished);
  try {
    if (ended != 0) add_to_backlog(paths_, shed.intervals);
    backlog_remains_ = true;
  } catch (const Error& error) {
    count_loss(tracker_.count_as_lost(shed.intervals), error.what());
  }
  tracker_.forget(shed);
  save_tracker();
}

void LedgerWriter::count_loss(const usage::Loss& loss, std::string_view cause) {
  if (std::exchange(holdings_of_loss_[loss.key], loss.holdings) == static_cast<std::uint64_t>(loss.holdings)) return;
  log_event("{} holdings are lost, and will not be billed: {}", loss.holdings, cause);
}

std::uint64_t LedgerWriter::lost_holdings() const {
  std::uint64_t sum = 0;
  for (const auto& [key, holdings] : holdings_of_loss_) sum += holdings;
  return sum;
}

}  // namespace rocport::agent
