#include "agent/recorder/ledger_writer.hpp"

#include <sys/utsname.h>

#include <algorithm>

#include "agent/recorder/tracker_file.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/output.hpp"
#include "usage/ledger.hpp"

namespace rocport::agent {
namespace {

constexpr int kRoundMs = 1000;
// The most that a power cut loses is this, a round, and the time that the disk takes.
constexpr std::int64_t kHeartbeatMs = 4000;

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

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

}  // namespace

LedgerWriter::LedgerWriter(const HostPaths& paths)
    : paths_(paths),
      lock_(lock_file(paths.run + "/ledger.lock", {})),
      tracker_(load_tracker(paths), read_boot_id(paths)),
      watch_(paths) {}

void LedgerWriter::do_round(const std::vector<KubeletAnswer>& answers, Instant now, bool last) {
  watch_.look(tracker_, now);
  for (const KubeletAnswer& answer : answers) tracker_.set_assignments(answer.assignments, answer.time);
  tracker_.end_look();
  save_tracker();
  if (last || write_is_due(now)) try_to_write_ledger(now);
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
  const bool news = !writable() || !state.finished.empty() || state.intervals.size() != intervals_written_ ||
                    std::ranges::any_of(state.intervals, [](const usage::UsageInterval& each) {
                      return each.ending != usage::Ending::open;
                    });
  if (!news && state.intervals.empty()) return false;
  return now.steady_ms - *last_write_ms_ >= (news ? kRoundMs : kHeartbeatMs);
}

void LedgerWriter::write_ledger() {
  const std::string path = paths_.ledger();
  if (!status_of(path) && errno == ENOENT) usage::create_ledger(path, host_name());
  // Opened for each write, so that a ledger that was moved or restored meanwhile is noticed.
  const usage::Database ledger(path);
  // A report holds its lock while it reads. Waiting long for it would make us late for the ends of containers.
  ledger.execute("PRAGMA busy_timeout = 2000");
  usage::check_ledger_version(ledger);
  if (!pages_checked_) usage::check_ledger_pages(ledger);
  pages_checked_ = true;
  usage::write_intervals(ledger, tracker_.state().intervals);
}

void LedgerWriter::write_or_replace_ledger() {
  try {
    write_ledger();
  } catch (const usage::DamagedDatabase& damage) {
    const std::string kept = usage::set_ledger_aside(paths_.ledger());
    log_event("{}. It is kept as {}, and a new ledger begins", damage.what(), kept);
    write_ledger();
  }
}

void LedgerWriter::try_to_write_ledger(Instant now) {
  last_write_ms_ = now.steady_ms;
  try {
    write_or_replace_ledger();
    watch_.remove_files(tracker_.state().finished);
    tracker_.forget_ended();
    intervals_written_ = tracker_.state().intervals.size();
    if (ledger_trouble_.clear()) log_line("the ledger is up to date again");
  } catch (const Error& error) {
    ledger_trouble_.say(fmt::format("{}; holdings wait in {}", error.what(), paths_.run));
  }
  damaged_ledgers_ = usage::count_ledgers_set_aside(paths_.ledger());
}

}  // namespace rocport::agent
