#include "usage/booking.hpp"

#include <algorithm>
#include <cmath>

#include "usage/period.hpp"

namespace rocport::usage {
namespace {

// Time daemons slew both clocks alike, so the two part only by a step or a suspend.
constexpr std::int64_t kSmallestClockStepMs = 1000;

// One row of an interval. Another begins whenever anything in it would cease to be true of all its length: at a step
// of the wall clock, a new phase or new labels. Each day begins one too, so that a period has its own activity.
struct Part {
  std::int64_t number = 0;
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
  std::int64_t steady_end_ms = 0;
  std::string node;
  bool usable = true;
  std::int64_t pod_labels = 0;
  std::int64_t namespace_labels = 0;
  Activity activity;
};

bool continues(const Part& part, const Part& next) {
  const auto agree = [](std::int64_t labels, std::int64_t later) { return labels == 0 || labels == later; };
  return part.end_ms == next.start_ms && part.start_ms / kDayMs == part.end_ms / kDayMs && part.node == next.node &&
         part.usable == next.usable && agree(part.pod_labels, next.pod_labels) &&
         agree(part.namespace_labels, next.namespace_labels);
}

class IntervalWriter {
 public:
  explicit IntervalWriter(const Database& ledger)
      : put_gpu_(ledger.prepare("INSERT INTO gpus VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) "
                                "ON CONFLICT DO UPDATE SET gib = gib RETURNING id")),
        recall_gpu_(ledger.prepare("SELECT max(id) FROM gpus WHERE name = ? AND device_id != ''")),
        slice_gpu_(ledger.prepare("INSERT INTO gpus SELECT NULL, name, uuid, model, device_id, gfx_target, partitions, "
                                  "?2 FROM gpus WHERE id = ?1 ON CONFLICT DO UPDATE SET gib = gib RETURNING id")),
        put_labels_(ledger.prepare("INSERT INTO labels VALUES (NULL, ?) "
                                   "ON CONFLICT DO UPDATE SET id = id RETURNING id")),
        get_part_(ledger.prepare("SELECT part, start_ms, end_ms, steady_end_ms, node, unusable, pod_labels, "
                                 "namespace_labels, busy_ms, measured_ms FROM holdings WHERE key = ? "
                                 "ORDER BY part DESC LIMIT 1")),
        put_part_(ledger.prepare(
            "INSERT INTO holdings VALUES (NULL, ?1, ?2, 0, 0, ?3, ?4, '', '', '', '', ?5, ?6, ?7, '', '', '', ?8, ?9, "
            "?10, ?11, ?12) ON CONFLICT DO UPDATE SET (start_ms, end_ms, ending, steady_end_ms, node, pod_labels, "
            "namespace_labels, unusable, busy_ms, measured_ms) = (?1, ?2, ?3, ?6, ?7, ?8, ?9, ?10, ?11, ?12)")),
        put_holder_(ledger.prepare(
            "UPDATE holdings SET (gpu, share_gib, namespace, pod, container, pod_uid, name, image, owner) = "
            "(?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10) WHERE key = ?1 AND (gpu, share_gib, namespace, pod, container, "
            "pod_uid, name, image, owner) != (?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)")),
        fill_labels_(ledger.prepare("UPDATE holdings SET pod_labels = iif(pod_labels, pod_labels, ?2), "
                                    "namespace_labels = iif(namespace_labels, namespace_labels, ?3) WHERE key = ?1 "
                                    "AND (?2 AND NOT pod_labels OR ?3 AND NOT namespace_labels)")),
        deny_(ledger.prepare("UPDATE holdings SET unusable = 1 WHERE key = ? AND steady_end_ms <= ? "
                             "AND NOT unusable")),
        waive_(ledger.prepare("DELETE FROM holdings WHERE key = ?")) {}

  void write(const UsageInterval& interval) {
    if (interval.waived) return waive_.with(interval.key).run();
    if (interval.denied_until_ms != 0) deny_.with(interval.key, interval.denied_until_ms).run();
    const std::int64_t pod_labels = labels_id(interval.labels.of_pod);
    const std::int64_t namespace_labels = labels_id(interval.labels.of_namespace);
    write_time(interval, pod_labels, namespace_labels);
    fill_labels_.with(interval.key, pod_labels, namespace_labels).run();
    const Holder& holder = interval.assignment.holder;
    const auto [gpu, share] = gpu_and_share(interval);
    put_holder_
        .with(interval.key, gpu, share, holder.pod_namespace, holder.pod, holder.container, holder.pod_uid, holder.name,
              holder.image, holder.owner)
        .run();
  }

 private:
  void write_time(const UsageInterval& interval, std::int64_t pod_labels, std::int64_t namespace_labels) {
    const auto& [wall_ms, steady_ms] = interval.until;
    Part part = latest_part(interval);
    const std::int64_t missing_ms = steady_ms - part.steady_end_ms;
    const bool stepped = std::abs(part.end_ms + missing_ms - wall_ms) >= kSmallestClockStepMs;
    std::int64_t start_ms = stepped ? wall_ms - missing_ms : part.end_ms;
    for (auto phase = interval.phases.begin(); phase != interval.phases.end(); ++phase) {
      const auto following = std::next(phase);
      const std::int64_t end = following == interval.phases.end() ? steady_ms : std::min(following->from_ms, steady_ms);
      const std::int64_t length = end - part.steady_end_ms;
      if (length <= 0) continue;
      Part next{part.number,
                start_ms,
                start_ms,
                part.steady_end_ms,
                phase->node,
                phase->usable,
                pod_labels != 0 ? pod_labels : part.pod_labels,
                namespace_labels != 0 ? namespace_labels : part.namespace_labels};
      if (!continues(part, next)) {
        if (part.end_ms > part.start_ms) {
          put_part(interval, part, Ending::seen);
          ++next.number;
        }
        part = std::move(next);
      }
      start_ms = part.end_ms += length;
      part.steady_end_ms = end;
      // The readings are of the latest time.
      if (end == steady_ms && part.usable) add_activity(part.activity, interval.activity, length);
    }
    put_part(interval, part, interval.ending);
  }

  static void add_activity(Activity& sum, const Activity& fresh, std::int64_t length_ms) {
    const std::int64_t measured_ms = std::min(fresh.measured_ms, length_ms);
    if (measured_ms <= 0) return;
    sum.measured_ms += measured_ms;
    sum.busy_ms += std::llround(static_cast<double>(measured_ms) * static_cast<double>(fresh.busy_ms) /
                                static_cast<double>(fresh.measured_ms));
  }

  Part latest_part(const UsageInterval& interval) {
    const auto& [wall_ms, steady_ms] = interval.since;
    Part part{0, wall_ms, wall_ms, steady_ms, interval.phases.front().node, interval.phases.front().usable};
    for (Statement& row = get_part_.with(interval.key); row.next_row();) {
      part = {row.number(0),
              row.number(1),
              row.number(2),
              row.number(3),
              std::string(row.text(4)),
              row.number(5) == 0,
              row.number(6),
              row.number(7),
              {row.number(8), row.number(9)}};
    }
    return part;
  }

  void put_part(const UsageInterval& interval, const Part& part, Ending ending) {
    put_part_
        .with(part.start_ms, part.end_ms, static_cast<int>(ending), part.number, interval.key, part.steady_end_ms,
              part.node, part.pod_labels, part.namespace_labels, part.usable ? 0 : 1, part.activity.busy_ms,
              part.activity.measured_ms)
        .run();
  }

  // A row's part of its GPU is share_gib / gib. So a time slice is a share of 1 in a GPU whose size is its replicas.
  std::pair<std::int64_t, unsigned> gpu_and_share(const UsageInterval& interval) {
    const Portion portion = interval.assignment.portion;
    const std::int64_t gpu = gpu_id(interval.gpu);
    if (portion.kind != Portion::Kind::time) return {gpu, portion.gib_of(0)};
    return {slice_gpu_.with(gpu, portion.amount).last_number(), 1};
  }

  std::int64_t gpu_id(const BilledGpu& gpu) {
    // An agent that cannot read the GPU knows only its name.
    const std::int64_t earlier = gpu.device_id.empty() ? recall_gpu_.with(gpu.name).last_number() : 0;
    if (earlier != 0) return earlier;
    return put_gpu_.with(gpu.name, gpu.uuid, gpu.model, gpu.device_id, gpu.gfx_target, gpu.partitions, gpu.gib)
        .last_number();
  }

  std::int64_t labels_id(const std::string& json) { return json.empty() ? 0 : put_labels_.with(json).last_number(); }

  Statement put_gpu_;
  Statement recall_gpu_;
  Statement slice_gpu_;
  Statement put_labels_;
  Statement get_part_;
  Statement put_part_;
  Statement put_holder_;
  Statement fill_labels_;
  Statement deny_;
  Statement waive_;
};

void write_watch(const Database& ledger, const Watch& watch) {
  Statement extend = ledger.prepare(
      "UPDATE watches SET end_ms = max(end_ms, ?3) WHERE id = (SELECT max(id) FROM watches) AND node = ?1 "
      "AND ?2 BETWEEN start_ms AND end_ms RETURNING id");
  if (extend.with(watch.node, watch.start_ms, watch.end_ms).last_number() != 0) return;
  ledger.prepare("INSERT INTO watches VALUES (NULL, ?, ?, ?)").with(watch.node, watch.start_ms, watch.end_ms).run();
  ledger.prepare("UPDATE node SET began_ms = ? WHERE began_ms IS NULL").with(watch.start_ms).run();
}

}  // namespace

void write_bookings(const Database& ledger, const Bookings& bookings) {
  // No write-ahead log: a copy of the one file is then the whole ledger.
  ledger.execute("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  ledger.prepare("UPDATE holdings SET ending = ? WHERE ending = 0").with(static_cast<int>(Ending::unseen)).run();
  IntervalWriter writer(ledger);
  for (const UsageInterval& interval : bookings.intervals) writer.write(interval);
  for (const Watch& watch : bookings.watches) write_watch(ledger, watch);
  for (const Loss& loss : bookings.losses) {
    ledger.prepare("INSERT OR REPLACE INTO losses VALUES (?, ?, ?, ?, ?)")
        .with(loss.key, loss.node, loss.start_ms, loss.end_ms, loss.holdings)
        .run();
  }
  ledger.prepare("UPDATE node SET written_ms = max(written_ms + 1, ?)").with(read_clocks().wall_ms).run();
  ledger.execute("COMMIT");
}

}  // namespace rocport::usage
