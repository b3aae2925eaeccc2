#include "usage/scan.hpp"

#include <algorithm>
#include <unordered_map>

#include "usage/decimal.hpp"
#include "usage/ledger.hpp"

namespace rocport::usage {
namespace {

// From 1970 to the year 9999, so that no sum or difference of times overflows.
bool is_ledger_time(std::int64_t milliseconds) {
  return milliseconds >= 0 && milliseconds < 253'402'300'800'000;
}

// The columns of the query. The names follow them.
enum RowPlace { kStart, kEnd, kGpu, kShare, kEnding, kPart, kSteadyEnd, kUnusable, kBusy, kMeasured, kKey, kNames };

enum class NameSource { row, node, gpu, model, month };

NameSource source_of(const std::string& column) {
  if (column == "node") return NameSource::node;
  if (column == "gpu") return NameSource::gpu;
  if (column == "model") return NameSource::model;
  return column == "month" ? NameSource::month : NameSource::row;
}

std::string name_sql(const std::string& column, std::int64_t version) {
  if (column == "namespace" || column == "container") return column;
  // A pod that the kubelet never named goes by its UID, in a form that no name can have.
  if (column == "pod") return "iif(pod = '' AND pod_uid != '', 'uid:' || pod_uid, pod)";
  if (version == 1 || source_of(column) > NameSource::node) return "''";
  const std::size_t colon = column.find(':');
  if (colon == std::string::npos) return column;
  const auto label_of = [&](std::string_view labels) {
    return fmt::format(R"((SELECT json_extract(json, '$."{}"') FROM labels WHERE labels.id = {}))",
                       column.substr(colon + 1), labels);
  };
  if (column.starts_with("namespace-")) return label_of("namespace_labels");
  return fmt::format("coalesce({}, {})", label_of("pod_labels"), label_of("namespace_labels"));
}

struct LedgerGpu {
  BilledGpu gpu;
  std::uint64_t whole_tariff = 0;
  std::uint64_t share_tariff = 0;
};

struct TimeRange {
  std::int64_t start_ms = 0;
  std::int64_t end_ms = 0;
};

void remove_range(std::vector<TimeRange>& ranges, TimeRange cut) {
  std::vector<TimeRange> left;
  for (const TimeRange& range : ranges) {
    if (cut.start_ms <= range.start_ms && cut.end_ms >= range.end_ms) continue;
    if (cut.start_ms > range.start_ms) left.push_back({range.start_ms, std::min(cut.start_ms, range.end_ms)});
    if (cut.end_ms < range.end_ms) left.push_back({std::max(cut.end_ms, range.start_ms), range.end_ms});
  }
  ranges = std::move(left);
}

class RowScanner {
 public:
  RowScanner(const Database& ledger, const std::string& first_node, const Query& query, Tallies& tallies)
      : ledger_(ledger), first_node_(first_node), query_(query), tallies_(tallies) {
    read_gpus();
  }

  // Returns how many holdings ended unseen.
  std::uint64_t scan(std::int64_t version, std::deque<Statement>& counted) {
    Statement row = select_rows(version, !counted.empty());
    std::uint64_t unseen_ends = 0;
    std::vector<TimeRange> ranges;
    for (row.with(query_.period.start(), query_.period.end()); row.next_row();) {
      const TimeRange whole{row.number(kStart), row.number(kEnd)};
      const LedgerGpu& gpu = checked_gpu(row, whole);
      ranges = {whole};
      const bool known_elsewhere = remove_counted(ranges, row, counted);
      for (const TimeRange& range : ranges) add_range(row, gpu, whole, range);
      if (row.number(kEnding) == static_cast<int>(Ending::unseen) && whole.end_ms <= query_.period.end() &&
          !known_elsewhere) {
        ++unseen_ends;
      }
    }
    return unseen_ends;
  }

 private:
  void read_gpus() {
    Statement row = ledger_.prepare("SELECT id, name, model, device_id, gfx_target, partitions, gib FROM gpus");
    while (row.next_row()) {
      const auto text = [&](int column) { return std::string(row.text(column)); };
      const BilledGpu gpu{.name = text(1),
                          .model = text(2),
                          .partitions = static_cast<unsigned>(row.number(5)),
                          .gib = static_cast<unsigned>(row.number(6))};
      if (gpu.partitions == 0 || gpu.gib == 0) ledger_.fail_as_damaged("a GPU has no size");
      const auto tariff = [&](std::uint64_t parts) { return tallies_.number_of({gpu.model, text(3), text(4), parts}); };
      gpus_[row.number(0)] = {gpu, tariff(gpu.partitions), tariff(std::uint64_t{gpu.partitions} * gpu.gib)};
    }
  }

  Statement select_rows(std::int64_t version, bool with_key) {
    std::string names;
    for (const auto& columns : {query_.grouping.columns, query_.grouping.details}) {
      for (const std::string& column : columns) {
        names += ", " + name_sql(column, version);
        sources_.push_back(source_of(column));
      }
    }
    by_month_ = std::ranges::count(sources_, NameSource::month) != 0;
    // The first term lets the index of times serve, which only pays where rows are left out.
    const bool bounded = query_.period.from_ms || query_.period.to_ms;
    return ledger_.prepare(
        fmt::format("SELECT start_ms, end_ms, gpu, share_gib, ending, part, steady_end_ms, {}, {}{} FROM holdings {} "
                    "WHERE end_ms >= ?1 AND start_ms < ?2 AND (end_ms > ?1 OR start_ms >= ?1)",
                    version == 1 ? "0, 0, 0" : "unusable, busy_ms, measured_ms", with_key ? "key" : "''", names,
                    bounded ? "" : "NOT INDEXED"));
  }

  const LedgerGpu& checked_gpu(const Statement& row, TimeRange whole) const {
    const auto gpu = gpus_.find(row.number(kGpu));
    if (gpu == gpus_.end()) ledger_.fail_as_damaged("a holding names no GPU");
    const auto is_within = [](std::int64_t value, std::int64_t most) { return value >= 0 && value <= most; };
    if (!is_ledger_time(whole.end_ms) || !is_within(whole.start_ms, whole.end_ms) ||
        !is_within(row.number(kShare), gpu->second.gpu.gib) || !is_ledger_time(row.number(kSteadyEnd)) ||
        !is_ledger_time(row.number(kMeasured)) || !is_within(row.number(kBusy), row.number(kMeasured))) {
      ledger_.fail_as_damaged("a holding has an impossible length or size");
    }
    return gpu->second;
  }

  // Ledgers agree on the steady clock, however each has dated a holding or cut it into rows.
  static bool remove_counted(std::vector<TimeRange>& ranges, const Statement& row, std::deque<Statement>& counted) {
    bool known = false;
    for (auto other = counted.begin(); other != counted.end() && !ranges.empty(); ++other) {
      const std::int64_t to_wall = row.number(kEnd) - row.number(kSteadyEnd);
      for (other->with(row.text(kKey)); other->next_row(); known = true) {
        const TimeRange steady{other->number(0), other->number(1)};
        if (is_ledger_time(steady.end_ms) && steady.start_ms <= steady.end_ms) {
          remove_range(ranges, {steady.start_ms + to_wall, steady.end_ms + to_wall});
        }
      }
    }
    return known;
  }

  void add_range(const Statement& row, const LedgerGpu& gpu, TimeRange whole, TimeRange range) {
    const Period& period = query_.period;
    const std::int64_t end_ms = std::min(range.end_ms, period.end());
    std::int64_t start_ms = std::max(range.start_ms, period.start());
    if (start_ms >= end_ms && whole.start_ms != whole.end_ms) return;
    do {
      if (by_month_ && (start_ms < month_.start_ms || start_ms >= month_.end_ms)) month_ = month_of(start_ms);
      const std::int64_t stop_ms = by_month_ ? std::min(end_ms, month_.end_ms) : end_ms;
      // A holding counts where it begins, and in each period or month that begins within it.
      const bool begins = (row.number(kPart) == 0 && start_ms == whole.start_ms) || start_ms == period.start() ||
                          (by_month_ && start_ms == month_.start_ms);
      Figures figures = figures_of(row, gpu, stop_ms - start_ms, whole.end_ms - whole.start_ms);
      figures.holdings = begins ? 1 : 0;
      tallies_.add(names_of(row, gpu.gpu), figures);
      start_ms = stop_ms;
    } while (start_ms < end_ms);
  }

  static Figures figures_of(const Statement& row, const LedgerGpu& gpu, std::int64_t length_ms, std::int64_t row_ms) {
    const Portion portion = portion_of_stored(row.number(kShare));
    const auto in_proportion = [&](RowPlace place) {
      const auto milliseconds = static_cast<std::uint64_t>(row.number(place));
      return length_ms == row_ms ? milliseconds : static_cast<std::uint64_t>(Wide{milliseconds} * length_ms / row_ms);
    };
    Figures figures{.tariff = portion.is_whole() ? gpu.whole_tariff : gpu.share_tariff,
                    .busy_ms = in_proportion(kBusy),
                    .measured_ms = in_proportion(kMeasured)};
    (row.number(kUnusable) == 0 ? figures.held : figures.unusable) =
        checked_narrow(Wide{portion.fraction_of(gpu.gpu.gib).first} * length_ms);
    return figures;
  }

  std::string_view names_of(const Statement& row, const BilledGpu& gpu) {
    names_.clear();
    for (int place = kNames; const NameSource source : sources_) {
      std::string_view name = row.text(place++);
      if (source == NameSource::node && name.empty()) name = first_node_;
      if (source == NameSource::gpu) name = gpu.name;
      if (source == NameSource::model) name = gpu.model;
      if (source == NameSource::month) name = month_.name;
      names_.append(name.substr(0, name.find('\0'))).push_back('\0');
    }
    return names_;
  }

  const Database& ledger_;
  const std::string& first_node_;
  const Query& query_;
  Tallies& tallies_;
  std::unordered_map<std::int64_t, LedgerGpu> gpus_;
  std::vector<NameSource> sources_;
  bool by_month_ = false;
  Month month_;
  std::string names_;
};

void read_coverage(const Database& ledger, std::int64_t version, const std::string& first_node, Coverage& coverage) {
  const auto time_of = [&](const Statement& row, int column) {
    if (!is_ledger_time(row.number(column))) ledger.fail_as_damaged("it holds an impossible time");
    return row.number(column);
  };
  if (version == 1) {
    // It kept no record of gaps.
    Statement row = ledger.prepare("SELECT start_ms, written_ms FROM holdings, node ORDER BY id LIMIT 1");
    if (row.next_row()) coverage.nodes[first_node].watches.push_back({time_of(row, 0), time_of(row, 1)});
    return;
  }
  for (Statement row = ledger.prepare("SELECT began_ms FROM node WHERE began_ms NOT NULL"); row.next_row();) {
    coverage.nodes[first_node].began_by(time_of(row, 0));
  }
  Statement unseen = ledger.prepare("SELECT 1 FROM holdings WHERE end_ms BETWEEN ? AND ? AND ending = 2 LIMIT 1");
  std::int64_t reached_ms = 0;
  for (Statement row = ledger.prepare("SELECT node, start_ms, end_ms FROM watches ORDER BY start_ms");
       row.next_row();) {
    const std::int64_t start_ms = time_of(row, 1);
    coverage.nodes[std::string(row.text(0))].watches.push_back(
        {start_ms, time_of(row, 2), unseen.with(reached_ms - kLongestGapMs, start_ms).last_number() != 0});
    reached_ms = row.number(2);
  }
  for (Statement row = ledger.prepare("SELECT key, node, start_ms, end_ms, holdings FROM losses"); row.next_row();) {
    coverage.add(
        Loss{std::string(row.text(0)), std::string(row.text(1)), time_of(row, 2), time_of(row, 3), row.number(4)});
  }
}

}  // namespace

void scan_ledger(const Database& ledger, const std::string& first_node, const Query& query,
                 std::deque<Statement>& counted, Tallies& tallies, Coverage& coverage) {
  const std::int64_t version = check_ledger_version(ledger);
  coverage.unseen_ends += RowScanner(ledger, first_node, query, tallies).scan(version, counted);
  read_coverage(ledger, version, first_node, coverage);
}

}  // namespace rocport::usage
