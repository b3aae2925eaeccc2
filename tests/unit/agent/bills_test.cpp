#include <filesystem>

#include "agent/recorder/tracker.hpp"
#include "agent/recorder/tracker_file.hpp"
#include "tests/unit/property.hpp"
#include "usage/archive.hpp"
#include "usage/booking.hpp"
#include "usage/ledger.hpp"
#include "usage/ledger_set.hpp"
#include "usage/report.hpp"

namespace rocport::agent {
namespace {

// By "node holder": the seconds with a usable GPU, and those without.
using PlainSum = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

// A machine whose agents come and go, and the sum that someone with a stopwatch would make of it.
class Machine {
 public:
  Machine() {
    usage::create_ledger(ledger_, node_);
    replace_agent();
    tick();
  }

  void start(bool as_pod) {
    const std::string name = fmt::format("h{}", ++started_);
    const Holding holding{{{"boot", started_, 1}},
                          {.pod_uid = as_pod ? name : "", .container = name},
                          "hook",
                          as_pod,
                          "",
                          now(),
                          {"gpu"}};
    new_.push_back(running_.emplace_back(holding));
  }

  void end(std::size_t which) {
    if (running_.empty()) return;
    ended_.insert(holding_name(running_[which % running_.size()].key));
    running_.erase(running_.begin() + static_cast<std::ptrdiff_t>(which % running_.size()));
  }

  // An agent that is killed after the commit forgets nothing.
  void write(bool forgets) {
    const TrackerState state = tracker_.state();
    usage::write_bookings(usage::Database(ledger_), {state.intervals, state.watches});
    if (forgets) tracker_.forget(state);
  }

  void replace_agent() { tracker_ = Tracker(parse_tracker_state(tracker_text(tracker_.state()), ""), "boot", node_); }

  void rename() {
    node_ += "x";
    replace_agent();
  }

  void copy_ledger() { usage::export_ledger(ledger_, new_file(), ""); }

  void rotate_ledger() {
    std::filesystem::rename(ledger_, new_file());
    usage::create_ledger(ledger_, node_);
  }

  void archive() {
    copy_ledger();
    usage::prune_ledger(ledger_, now().wall_ms, false);
  }

  void toggle_gpu() { present_ = !present_; }
  void step_clock(std::int64_t seconds) { step_ms_ += seconds * 1000; }
  // With no agent. Nothing starts or ends meanwhile, since nobody could know when.
  void pass_unwatched(int seconds) {
    tick();
    pass(seconds);
    replace_agent();
    tick();
  }

  void tick() {
    for (const std::string& name : held_) {
      auto& [usable, unusable] = sum_[node_ + " " + name];
      (was_present_ ? usable : unusable) += unsummed_;
    }
    look();
    held_.clear();
    for (const Holding& each : running_) held_.push_back(each.holder.container);
    was_present_ = present_;
    unsummed_ = 0;
    pass(1);
  }

  PlainSum plain_sum() const { return sum_; }
  std::uint64_t started() const { return started_; }

  std::pair<PlainSum, std::uint64_t> bill() {
    write(true);
    usage::UsageReport report(usage::ReportRequest{{{}, usage::parse_grouping("node,container")}});
    usage::Coverage coverage;
    usage::LedgerSet(files_).scan(report.request(), report.tallies(), coverage);
    report.finish();
    PlainSum sum;
    const usage::ReportLine total = report.for_each_line([&](const usage::ReportLine& line) {
      RC_ASSERT((line.held.milliseconds + line.unusable.milliseconds) % 1000 == 0U);
      if (line.held.milliseconds + line.unusable.milliseconds == 0) return;
      sum[line.names[0] + " " + line.names[3]] = {line.held.milliseconds / 1000, line.unusable.milliseconds / 1000};
    });
    return {sum, total.holdings};
  }

 private:
  // Ten seconds before a midnight, at which rows are cut.
  Instant now() const { return {1'772'323'190'000 + steady_ms_ + step_ms_, steady_ms_}; }

  void pass(int seconds) {
    steady_ms_ += seconds * 1000L;
    unsummed_ += seconds;
  }

  void look() {
    tracker_.set_gpus(present_ ? usage::BilledGpus{{"gpu", {.name = "gpu", .model = "M", .device_id = "1"}}}
                               : usage::BilledGpus());
    tracker_.begin_look(now(), std::exchange(ended_, {}));
    for (const Holding& holding : std::exchange(new_, {})) tracker_.add_run(holding, true);
    std::vector<Assignment> pods;
    for (const Holding& each : running_) {
      const std::string& name = each.holder.container;
      if (each.kubernetes) pods.push_back({{"team", name, name, name}, "gpu"});
    }
    tracker_.set_assignments(pods, now());
    tracker_.end_look();
  }

  std::string new_file() { return files_.emplace_back(scratch_.path(fmt::format("{}.db", files_.size()))); }

  Scratch scratch_;
  std::string ledger_ = scratch_.path("ledger.db");
  std::vector<std::string> files_ = {ledger_};
  std::string node_ = "node";
  Tracker tracker_{{}, "boot", node_};
  std::int64_t steady_ms_ = 1000;
  std::int64_t step_ms_ = 0;
  bool present_ = true;
  bool was_present_ = true;
  pid_t started_ = 0;
  std::vector<Holding> running_;
  std::vector<Holding> new_;
  std::set<std::string> ended_;
  std::vector<std::string> held_;
  std::uint64_t unsummed_ = 0;
  PlainSum sum_;
};

void act(Machine& machine, int action) {
  switch (action) {
    case 0:
    case 1:
      return machine.start(action == 1);
    case 2:
      return machine.end(*rc::gen::arbitrary<std::uint8_t>());
    case 3:
    case 4:
      return machine.write(true);
    case 5:
      machine.write(false);
      machine.replace_agent();
      break;
    case 6:
      machine.rename();
      break;
    case 7:
      return machine.copy_ledger();
    case 8:
      return machine.rotate_ledger();
    case 9:
      return machine.archive();
    case 10:
      return machine.toggle_gpu();
    case 11:
      return machine.step_clock(*rc::gen::inRange(-5000, 5000));
    default:
      return machine.pass_unwatched(*rc::gen::inRange(1, 500));
  }
}

TEST_CASE("every second counts once and under its node, whatever is killed, renamed, copied, rotated or pruned") {
  check_property("the bill over all files is the plain sum", [] {
    Machine machine;
    for (const int action : *rc::gen::container<std::vector<int>>(24, rc::gen::resize(100, rc::gen::inRange(0, 13)))) {
      act(machine, action);
      machine.tick();
    }
    const auto [sum, holdings] = machine.bill();
    RC_ASSERT(sum == machine.plain_sum());
    RC_ASSERT(holdings == machine.started());
  });
}

}  // namespace
}  // namespace rocport::agent
