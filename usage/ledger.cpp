#include "usage/ledger.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::usage {
namespace {

constexpr std::int64_t kApplicationId = 0x726f6370;  // "rocp"
constexpr std::int64_t kSchemaVersion = 1;
// Time daemons slew both clocks alike, so the two part only by a step or a suspend.
constexpr std::int64_t kSmallestClockStepMs = 1000;
constexpr std::string_view kDamagedMark = ".damaged-";

constexpr const char* kSchema = R"(
CREATE TABLE node (name TEXT NOT NULL, written_ms INTEGER NOT NULL);
CREATE TABLE gpus (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL,
  uuid TEXT NOT NULL,
  model TEXT NOT NULL,
  device_id TEXT NOT NULL,
  gfx_target TEXT NOT NULL,
  partitions INTEGER NOT NULL,
  gib INTEGER NOT NULL,
  UNIQUE (name, uuid, model, device_id, gfx_target, partitions, gib));
CREATE TABLE holdings (
  id INTEGER PRIMARY KEY,
  start_ms INTEGER NOT NULL,
  end_ms INTEGER NOT NULL,
  gpu INTEGER NOT NULL REFERENCES gpus,
  share_gib INTEGER NOT NULL,
  ending INTEGER NOT NULL,
  part INTEGER NOT NULL,
  namespace TEXT NOT NULL,
  pod TEXT NOT NULL,
  container TEXT NOT NULL,
  pod_uid TEXT NOT NULL,
  key TEXT NOT NULL,
  steady_end_ms INTEGER NOT NULL,
  UNIQUE (key, part));
CREATE INDEX open_holdings ON holdings (ending) WHERE ending = 0;
)";

// The latest row of an interval. A step of the wall clock starts another, so that each row's length is true.
struct Part {
  std::int64_t number = 0;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  std::int64_t steady_end_ms = 0;
};

class IntervalWriter {
 public:
  explicit IntervalWriter(const Database& ledger)
      : put_gpu_(ledger.prepare("INSERT INTO gpus VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) "
                                "ON CONFLICT DO UPDATE SET gib = gib RETURNING id")),
        get_part_(ledger.prepare("SELECT part, start_ms, end_ms, steady_end_ms FROM holdings WHERE key = ? "
                                 "ORDER BY part DESC LIMIT 1")),
        put_part_(ledger.prepare("INSERT INTO holdings VALUES (NULL, ?, ?, 0, 0, ?, ?, '', '', '', '', ?, ?) "
                                 "ON CONFLICT DO UPDATE SET end_ms = excluded.end_ms, ending = excluded.ending, "
                                 "steady_end_ms = excluded.steady_end_ms")),
        put_holder_(ledger.prepare("UPDATE holdings SET gpu = ?, share_gib = ?, namespace = ?, pod = ?, container = ?, "
                                   "pod_uid = ? WHERE key = ?")) {}

  void write(const UsageInterval& interval) {
    Part part = latest_part(interval);
    const std::int64_t missing_ms = std::max<std::int64_t>(interval.until.steady_ms - part.steady_end_ms, 0);
    if (missing_ms > 0 && std::abs(part.end_ms + missing_ms - interval.until.wall_ms) >= kSmallestClockStepMs) {
      put_part(interval, part, Ending::seen);
      ++part.number;
      part.start_ms = part.end_ms = interval.until.wall_ms - missing_ms;
    }
    part.end_ms += missing_ms;
    part.steady_end_ms += missing_ms;
    put_part(interval, part, interval.ending);
    const Holder& holder = interval.assignment.holder;
    put_holder_
        .with(gpu_id(interval.gpu), stored_share(interval.assignment.portion), holder.pod_namespace, holder.pod,
              holder.container, holder.pod_uid, interval.key)
        .run();
  }

 private:
  Part latest_part(const UsageInterval& interval) {
    Part part{0, interval.since.wall_ms, interval.since.wall_ms, interval.since.steady_ms};
    for (get_part_.with(interval.key); get_part_.next_row();) {
      part = {get_part_.number(0), get_part_.number(1), get_part_.number(2), get_part_.number(3)};
    }
    return part;
  }

  void put_part(const UsageInterval& interval, const Part& part, Ending ending) {
    put_part_.with(part.start_ms, part.end_ms, static_cast<int>(ending), part.number, interval.key, part.steady_end_ms)
        .run();
  }

  std::int64_t gpu_id(const BilledGpu& gpu) {
    std::int64_t id = 0;
    put_gpu_.with(gpu.name, gpu.uuid, gpu.model, gpu.device_id, gpu.gfx_target, gpu.partitions, gpu.gib);
    while (put_gpu_.next_row()) id = put_gpu_.number(0);
    return id;
  }

  Statement put_gpu_;
  Statement get_part_;
  Statement put_part_;
  Statement put_holder_;
};

void rename_ledger(const std::string& from, const std::string& to) {
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_errno("cannot rename {}", printable(from));
  fsync(open_file(parent_of(to), O_RDONLY | O_DIRECTORY).get());
}

}  // namespace

void check_ledger_version(const Database& ledger) {
  if (ledger.query_number("PRAGMA application_id") != kApplicationId) ledger.fail_as_damaged("it lacks rocport's mark");
  const std::int64_t version = ledger.query_number("PRAGMA user_version");
  if (version != kSchemaVersion) {
    fail("the ledger {} has version {}, and this release of rocport knows version {}; upgrade rocport",
         printable(ledger.path()), version, kSchemaVersion);
  }
}

void create_ledger(const std::string& path, const std::string& node) {
  make_directories(parent_of(path));
  const std::string draft = path + ".new";
  // It names tenants, and whoever can read it can hold its lock.
  open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, AT_FDCWD, 0640);
  {
    const Database ledger(draft);
    ledger.execute(
        fmt::format("PRAGMA journal_mode = MEMORY; BEGIN; PRAGMA application_id = {}; "
                    "PRAGMA user_version = {}; {}",
                    kApplicationId, kSchemaVersion, kSchema));
    ledger.prepare("INSERT INTO node VALUES (?, 0)").with(node).run();
    ledger.execute("COMMIT");
  }
  // The journal of a ledger that was moved away would be played into this one.
  unlink((path + "-journal").c_str());
  rename_ledger(draft, path);
}

void check_ledger_pages(const Database& ledger) {
  Statement check = ledger.prepare("PRAGMA quick_check(1)");
  if (check.next_row() && check.text(0) != "ok") ledger.fail_as_damaged(check.text(0));
}

void write_intervals(const Database& ledger, const std::vector<UsageInterval>& intervals) {
  // No write-ahead log: a copy of the one file is then the whole ledger.
  ledger.execute("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  ledger.prepare("UPDATE holdings SET ending = ? WHERE ending = 0").with(static_cast<int>(Ending::unseen)).run();
  IntervalWriter writer(ledger);
  for (const UsageInterval& interval : intervals) writer.write(interval);
  ledger.prepare("UPDATE node SET written_ms = max(written_ms + 1, ?)").with(read_clocks().wall_ms).run();
  ledger.execute("COMMIT");
}

std::string set_ledger_aside(const std::string& path) {
  std::string kept;
  for (unsigned number = 1; kept.empty() || status_of(kept); ++number) {
    kept = fmt::format("{}{}{}", path, kDamagedMark, number);
  }
  std::rename((path + "-journal").c_str(), (kept + "-journal").c_str());
  rename_ledger(path, kept);
  return kept;
}

unsigned count_ledgers_set_aside(const std::string& path) {
  const std::string prefix = base_name(path).append(kDamagedMark);
  return std::ranges::count_if(list_directory(parent_of(path)),
                               [&](const std::string& name) { return number_after(prefix, name).has_value(); });
}

}  // namespace rocport::usage
