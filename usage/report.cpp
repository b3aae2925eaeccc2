#include "usage/report.hpp"

#include <algorithm>
#include <limits>
#include <unordered_map>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "usage/amount.hpp"
#include "usage/ledger.hpp"

namespace rocport::usage {
namespace {

constexpr std::uint64_t kHourMs = 3'600'000;

struct Grouping {
  std::string name;
  std::vector<std::string> columns;
  // The columns' values, unless they are the GPU's.
  std::string holder_sql;
};

const std::vector<Grouping>& all_groupings() {
  // A pod that the kubelet never named goes by its UID, in a form that no name can have.
  static const std::string pod = "iif(pod = '' AND pod_uid != '', 'uid:' || pod_uid, pod)";
  static const std::vector<Grouping> all = {
      {"namespace", {"namespace"}, ", namespace"},
      {"pod", {"namespace", "pod"}, ", namespace, " + pod},
      {"container", {"namespace", "pod", "container"}, ", namespace, " + pod + ", container"},
      {"gpu", {"node", "gpu", "model"}},
      {"model", {"model"}}};
  return all;
}

struct LedgerFile {
  std::string path;
  std::string node;
  std::int64_t written_ms = 0;
};

// Reading is one transaction, so that the agent cannot add a GPU between our reading of the two tables.
Database open_for_report(const std::string& path) {
  const std::optional<struct stat> status = status_of(path);
  if (!status) fail_errno("cannot read the ledger {}, which rocport-agent keeps", printable(path));
  if (!S_ISREG(status->st_mode)) fail("{} is not a ledger file", printable(path));
  Database ledger(path);
  ledger.execute("PRAGMA busy_timeout = 30000; BEGIN");
  check_ledger_version(ledger);
  return ledger;
}

LedgerFile describe_ledger(const std::string& path) {
  const Database ledger = open_for_report(path);
  Statement row = ledger.prepare("SELECT name, written_ms FROM node");
  if (!row.next_row()) ledger.fail_as_damaged("it names no node");
  return {path, std::string(row.text(0)), row.number(1)};
}

struct LedgerGpu {
  BilledGpu gpu;
  // As ReportLine::names, when the report is by GPU or by model.
  std::string names;
  // Looked up at first use: a model that nobody held in the period needs no price.
  std::optional<std::uint64_t> hourly;
};

struct Tally {
  std::uint64_t holdings = 0;
  ExactSum milliseconds;
  // Milliseconds times hourly prices.
  ExactSum cost;
};

class ReportBuilder {
 public:
  explicit ReportBuilder(const ReportRequest& request)
      : request_(request),
        grouping_(*std::ranges::find(all_groupings(), request.by, &Grouping::name)),
        from_ms_(request.period.from_ms.value_or(std::numeric_limits<std::int64_t>::min())),
        to_ms_(request.period.to_ms.value_or(std::numeric_limits<std::int64_t>::max())) {}

  // With `may_repeat`, holdings that an earlier such ledger had are left out.
  void add_ledger(const LedgerFile& file, bool may_repeat) {
    const Database ledger = open_for_report(file.path);
    std::unordered_map<std::int64_t, LedgerGpu> gpus = read_gpus(ledger, file.node);
    const int names = grouping_.holder_sql.empty() ? 0 : static_cast<int>(grouping_.columns.size());
    Statement row =
        ledger.prepare(fmt::format("SELECT start_ms, end_ms, gpu, share_gib, ending, part{}{} FROM holdings "
                                   "WHERE start_ms < ?2 AND (end_ms > ?1 OR start_ms >= ?1)",
                                   grouping_.holder_sql, may_repeat ? ", key" : ""));
    std::string holder;
    for (row.with(from_ms_, to_ms_); row.next_row();) {
      if (may_repeat && first_ledger_.emplace(row.text(6 + names), &file).first->second != &file) continue;
      const auto gpu = gpus.find(row.number(2));
      if (gpu == gpus.end()) ledger.fail_as_damaged("a holding names no GPU");
      holder.clear();
      for (int column = 0; column < names; ++column) holder.append(row.text(6 + column)).push_back('\0');
      add_row(ledger, row, gpu->second, tallies_[names == 0 ? gpu->second.names : holder]);
    }
  }

  UsageReport finish() {
    report_.columns = grouping_.columns;
    report_.total = line_of(total_, "");
    report_.lines.reserve(tallies_.size());
    for (const auto& [names, tally] : tallies_) {
      const ReportLine& line = report_.lines.emplace_back(line_of(tally, names));
      report_.total.cost += line.cost;
      report_.total.holdings += line.holdings;
    }
    std::ranges::sort(report_.lines, {}, &ReportLine::names);
    return std::move(report_);
  }

 private:
  std::unordered_map<std::int64_t, LedgerGpu> read_gpus(const Database& ledger, const std::string& node) const {
    std::unordered_map<std::int64_t, LedgerGpu> gpus;
    Statement row = ledger.prepare("SELECT id, name, model, device_id, gfx_target, partitions, gib FROM gpus");
    while (row.next_row()) {
      const auto text = [&](int column) { return std::string(row.text(column)); };
      const BilledGpu gpu{.name = text(1),
                          .model = text(2),
                          .device_id = text(3),
                          .gfx_target = text(4),
                          .partitions = static_cast<unsigned>(row.number(5)),
                          .gib = static_cast<unsigned>(row.number(6))};
      if (gpu.partitions == 0 || gpu.gib == 0) ledger.fail_as_damaged("a GPU has no size");
      const std::string place = grouping_.name == "gpu" ? node + '\0' + gpu.name + '\0' : "";
      gpus[row.number(0)] = {gpu, place + gpu.model + '\0'};
    }
    return gpus;
  }

  ReportLine line_of(const Tally& tally, const std::string& names) const {
    // A millionth of an hour is 3.6 ms.
    return {names, tally.holdings, checked_narrow(tally.milliseconds.rounded(1)),
            checked_narrow(tally.milliseconds.rounded(36, 10)), tally.cost.rounded(cost_unit_)};
  }

  void add_row(const Database& ledger, const Statement& row, LedgerGpu& held, Tally& tally) {
    const std::int64_t start_ms = row.number(0);
    const std::int64_t end_ms = row.number(1);
    const std::int64_t share_gib = row.number(3);
    if (end_ms < start_ms || share_gib < 0 || share_gib > held.gpu.gib) {
      ledger.fail_as_damaged("a holding has an impossible length or size");
    }
    const std::uint64_t milliseconds =
        static_cast<std::uint64_t>(std::min(end_ms, to_ms_)) - static_cast<std::uint64_t>(std::max(start_ms, from_ms_));
    const auto [part, whole] = portion_of_stored(share_gib).fraction_of(held.gpu.gib);
    const Wide numerator = Wide{milliseconds} * part;
    const std::uint64_t denominator = std::uint64_t{held.gpu.partitions} * whole;
    tally.milliseconds.add(numerator, denominator);
    total_.milliseconds.add(numerator, denominator);
    // The row after a clock step continues a holding, unless the period begins within it.
    if (row.number(5) == 0 || start_ms <= from_ms_) ++tally.holdings;
    if (row.number(4) == static_cast<int>(Ending::unseen) && end_ms <= to_ms_) ++report_.unseen_ends;
    if (!request_.prices || milliseconds == 0) return;
    if (!held.hourly) held.hourly = hourly_price(*request_.prices, held.gpu);
    tally.cost.add(checked_product(numerator, *held.hourly), denominator);
  }

  const ReportRequest& request_;
  const Grouping& grouping_;
  std::int64_t from_ms_;
  std::int64_t to_ms_;
  Wide cost_unit_ = Wide{kHourMs} * power_of_ten(kPricePlaces - request_.decimals);
  // By their names.
  std::unordered_map<std::string, Tally> tallies_;
  Tally total_;
  // By a holding's key.
  std::unordered_map<std::string, const LedgerFile*> first_ledger_;
  UsageReport report_;
};

}  // namespace

std::vector<std::string> groupings() {
  std::vector<std::string> names;
  for (const Grouping& grouping : all_groupings()) names.push_back(grouping.name);
  return names;
}

UsageReport make_report(const ReportRequest& request) {
  std::vector<LedgerFile> files;
  std::map<std::string, unsigned> files_of_node;
  for (const std::string& path : request.ledgers) ++files_of_node[files.emplace_back(describe_ledger(path)).node];
  // Two ledgers of one node, such as a backup and the original, can hold the same holding. The later knows best.
  std::ranges::stable_sort(files, std::greater(), &LedgerFile::written_ms);
  ReportBuilder builder(request);
  for (const LedgerFile& file : files) builder.add_ledger(file, files_of_node[file.node] > 1);
  return builder.finish();
}

}  // namespace rocport::usage
