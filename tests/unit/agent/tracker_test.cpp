#include "agent/recorder/tracker.hpp"

#include <algorithm>

#include "agent/recorder/tracker_file.hpp"
#include "core/sys/json.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/property.hpp"
#include "usage/booking.hpp"
#include "usage/ledger.hpp"
#include "usage/ledger_set.hpp"
#include "usage/report.hpp"

namespace rocport::agent {
namespace {

constexpr std::int64_t kEpochMs = 1'772'323'200'000;

struct Bill {
  std::vector<usage::ReportLine> lines;
  usage::ReportLine total;
  std::uint64_t unseen_ends = 0;
  std::vector<usage::Lapse> lapses;
};

// An agent, its ledger and a clock. "whole" and "other" are whole GPUs; "shared" offers 16 GiB, "sliced" 4 slices.
class Books {
 public:
  Books() {
    usage::create_ledger(path_, "node");
    restart();
  }

  void restart(const std::string& boot_id = "boot") {
    tracker_ = Tracker(parse_tracker_state(tracker_text(tracker_.state()), "state"), boot_id, "node");
    tracker_.set_gpus({{"whole", {.name = "whole", .model = "M", .device_id = "1", .gib = 16}},
                       {"other", {.name = "other", .model = "M", .device_id = "1", .gib = 16}},
                       {"shared", {.name = "shared", .model = "M", .device_id = "1", .gib = 16, .shared = true}},
                       {"sliced", {.name = "sliced", .model = "M", .device_id = "1", .gib = 16, .replicas = 4}}});
  }

  // Each of these shows at the next look.
  std::string start(const std::string& id, const std::vector<std::string>& gpus, const std::string& pod_uid = "") {
    const Holding holding{
        {{"boot", ++pids_, 1}}, {.pod_uid = pod_uid, .container = id}, "hook", !pod_uid.empty(), "", now(), gpus};
    return new_runs_.emplace(holding_name(holding.key), holding).first->first;
  }
  void stop(const std::string& run) { stopped_.insert(run); }
  void kubelet_lists(std::optional<std::vector<Assignment>> assignments) { assignments_ = std::move(assignments); }
  void kubelet_lists_claims(std::vector<ClaimedPart> claims) {
    kubelet_lists(std::vector<Assignment>());
    claims_ = std::move(claims);
  }
  // The API server says that the pod's container has started just now.
  void started(const std::string& name, const std::string& uid) {
    pods_[uid] = {"team", name, {}, {{"main", {"image", now().wall_ms}}}, false, true};
  }

  void look() {
    std::set<std::string> ended;
    for (const std::string& run : tracker_.state().running) {
      if (stopped_.contains(run)) ended.insert(run);
    }
    tracker_.begin_look(now(), ended);
    for (const auto& [run, holding] : std::exchange(new_runs_, {})) tracker_.add_run(holding, !stopped_.contains(run));
    if (assignments_) {
      tracker_.set_assignments(*assignments_, now());
      tracker_.set_claims(claims_, now());
    }
    tracker_.describe_pods(pods_, true);
    tracker_.end_look();
  }

  // Looks now and after each second but the last.
  void watch(int seconds) {
    for (; seconds > 0; --seconds) {
      look();
      pass(1);
    }
  }

  void pass(std::int64_t seconds) { steady_ms_ += seconds * 1000; }
  void step_clock(std::int64_t seconds) { step_ms_ += seconds * 1000; }

  void write() {
    usage::write_bookings(usage::Database(path_), {tracker_.state().intervals, tracker_.state().watches});
  }
  void forget() { tracker_.forget(TrackerState(tracker_.state())); }

  Bill report(usage::Period period = {}) {
    write();
    forget();
    usage::UsageReport made(usage::ReportRequest{{period, usage::parse_grouping("container")}});
    usage::Coverage coverage;
    usage::LedgerSet({path_}).scan(made.request(), made.tallies(), coverage);
    made.finish();
    Bill result{.unseen_ends = coverage.unseen_ends, .lapses = usage::find_lapses(coverage, period, {})};
    result.total = made.for_each_line([&](const usage::ReportLine& line) { result.lines.push_back(line); });
    return result;
  }

  // As "namespace/pod/container holdings seconds", with "; " between lines.
  std::string bill(usage::Period period = {}) {
    std::vector<std::string> lines;
    for (const usage::ReportLine& line : report(period).lines) {
      lines.push_back(fmt::format("{}/{}/{} {} {}", line.names[0], line.names[1], line.names[2], line.holdings,
                                  static_cast<double>(line.held.milliseconds) / 1000));
    }
    return join(lines, "; ");
  }

  Tracker& tracker() { return tracker_; }

 private:
  Instant now() const { return {kEpochMs + steady_ms_ + step_ms_, steady_ms_}; }

  Scratch scratch_;
  std::string path_ = scratch_.path("ledger.db");
  Tracker tracker_{{}, "boot", "node"};
  std::int64_t steady_ms_ = 0;
  std::int64_t step_ms_ = 0;
  pid_t pids_ = 0;
  std::map<std::string, Holding> new_runs_;
  std::set<std::string> stopped_;
  std::optional<std::vector<Assignment>> assignments_;
  std::vector<ClaimedPart> claims_;
  PodsByUid pods_;
};

using Assignments = std::vector<Assignment>;

Assignment pod(const std::string& name, const std::string& uid, const std::string& gpu = "whole", unsigned gib = 0) {
  return {{"team", name, uid, "main"}, gpu, usage::portion_of_stored(gib)};
}

// Each pod's UID is its name.
ClaimedPart claim_of(const std::vector<std::string>& pods, const std::string& gpu = "whole",
                     std::optional<Portion> portion = Portion()) {
  ClaimedPart part{.claim = "claim", .gpu = gpu, .portion = portion};
  for (const std::string& name : pods) part.users.push_back({"team", name, name, "main"});
  return part;
}

TEST_CASE("a time slice is billed as it was granted, across a restart") {
  Books books;
  books.start("unlisted", {"sliced"}, "x");
  books.kubelet_lists(Assignments{{{"team", "p", "u", "main"}, "sliced", Portion::time_slice(4)},
                                  {{"team", "p", "u", "main"}, "whole", Portion::time_slice(2)}});
  books.watch(9);
  CHECK(books.tracker().gpu_seconds().at("sliced") == 4);
  books.kubelet_lists(std::nullopt);
  books.restart();
  books.look();
  CHECK(books.bill() == "/uid:x/unlisted 1 2.25; team/p/main 2 6");
}

TEST_CASE("a claim is billed once, and passes to the next pod with no gap") {
  Books books;
  books.tracker().expect_kubelet();
  const std::string first = books.start("1", {"whole"}, "z");
  books.started("z", "z");
  books.kubelet_lists_claims({claim_of({"z"})});
  books.watch(3);
  // Its run is in the ledger before the kubelet lists it.
  books.start("2", {"whole"}, "a");
  books.watch(2);
  books.write();
  books.kubelet_lists_claims({claim_of({"a", "z"})});
  books.watch(6);
  CHECK(books.tracker().gpu_seconds().at("whole") == 10);
  books.stop(first);
  SECTION("under the agent's eyes") {
    books.kubelet_lists_claims({claim_of({"a"})});
    books.watch(20);
  }
  SECTION("while the agent is away") {
    books.restart();
    books.pass(19);
    books.kubelet_lists_claims({claim_of({"a"})});
    books.look();
  }
  SECTION("while the kubelet is silent") {
    books.kubelet_lists(std::nullopt);
    books.watch(19);
    books.kubelet_lists_claims({claim_of({"a"})});
    books.look();
  }
  CHECK(books.bill() == "team/a/main 1 20; team/z/main 1 10");
}

TEST_CASE("a pod that takes up a claim while the agent is away pays from its own start") {
  Books books;
  books.kubelet_lists_claims({claim_of({"old"})});
  books.watch(4);
  books.restart();
  books.pass(100);
  books.start("1", {"whole"}, "early");
  books.pass(10);
  books.start("2", {"whole"}, "also");
  books.pass(10);
  books.kubelet_lists_claims({claim_of({"also", "early"})});
  books.look();
  CHECK(books.bill() == "team/early/main 1 20; team/old/main 1 3");
}

TEST_CASE("a claim's container is followed while the kubelet is silent") {
  Books books;
  const std::string run = books.start("1", {"whole"}, "p");
  books.kubelet_lists_claims({claim_of({"p"})});
  books.watch(2);
  books.kubelet_lists(std::nullopt);
  books.watch(9);
  books.stop(run);
  books.watch(20);
  CHECK(books.bill() == "team/p/main 1 10");
}

TEST_CASE("admin access is not billed, nor is a later pod whose UID is unknown") {
  Books books;
  books.tracker().expect_kubelet();
  books.start("stranger", {"whole"}, "x");
  books.kubelet_lists_claims({});
  books.watch(8);
  books.start("1", {"other"}, "admin");
  books.start("2", {"whole"}, "later");
  books.watch(2);
  ClaimedPart admin = claim_of({"admin"}, "other");
  admin.admin_access = true;
  ClaimedPart common = claim_of({"first", "later"});
  common.users[1].pod_uid = "";
  books.kubelet_lists_claims({admin, common});
  books.watch(11);
  CHECK(books.tracker().gpu_seconds().at("other") == 0);
  CHECK(books.bill() == "/uid:x/stranger 1 20; team/first/main 1 10");
}

TEST_CASE("a claim with no record counts as the least that it can be, until there is one") {
  Books books;
  books.kubelet_lists_claims({claim_of({"p"}, "shared", std::nullopt)});
  books.watch(17);
  CHECK(books.bill() == "team/p/main 1 1");
  ClaimedPart part = claim_of({"p"}, "shared", Portion::memory(8));
  part.admin_access = GENERATE(false, true);
  books.kubelet_lists_claims({part});
  books.watch(2);
  if (!part.admin_access) books.kubelet_lists_claims({claim_of({"p"}, "shared", std::nullopt)});
  books.watch(2);
  CHECK(books.bill() == (part.admin_access ? "" : "team/p/main 1 10"));
}

TEST_CASE("a claim's time adds up, however its pods come and go") {
  check_property("any comings and goings", [] {
    Books books;
    std::map<std::string, std::string> runs;
    const int seconds = *rc::gen::inRange(2, 30);
    for (int second = 0; second < seconds; ++second) {
      if (runs.size() > 1 && *rc::gen::inRange(0, 3) == 0) books.stop(runs.extract(runs.begin()).mapped());
      if (runs.empty() || *rc::gen::inRange(0, 3) == 0) {
        const std::string name = fmt::format("{}-{}", *rc::gen::inRange(0, 9), second);
        runs[name] = books.start(name, {"shared"}, name);
      }
      std::vector<std::string> pods;
      pods.reserve(runs.size());
      for (const auto& [name, run] : runs) pods.push_back(name);
      if (*rc::gen::inRange(0, 5) == 0) books.restart();
      ClaimedPart second_share = claim_of(pods, "shared", Portion::memory(6));
      second_share.number = 1;
      books.kubelet_lists_claims({claim_of(pods, "shared", Portion::memory(2)), second_share});
      books.watch(1);
    }
    RC_ASSERT(books.report().total.held.milliseconds == (seconds - 1) * 500U);
  });
}

TEST_CASE("a container is billed for each of its GPUs from its start to its end") {
  Books books;
  const std::string run = books.start("c", {"whole", "other"});
  books.watch(10);
  books.stop(run);
  books.watch(10);
  CHECK(books.bill() == "//c 2 20");
  CHECK(books.report().unseen_ends == 0);
  CHECK(books.tracker().gpu_seconds().at("other") == 10);
  CHECK(books.tracker().state().intervals.empty());
}

TEST_CASE("a container that outlives the agent is billed for the gap, and one that ends in it is not") {
  Books books;
  books.start("stays", {"whole"});
  const std::string leaves = books.start("leaves", {"other"});
  books.watch(4);
  books.stop(leaves);
  books.stop(books.start("unseen", {"other"}));
  books.restart();
  SECTION("a long gap") {
    books.pass(96);
    books.look();
    CHECK(books.bill() == "//leaves 1 3; //stays 1 100; //unseen 1 0");
  }
  SECTION("a short gap") {
    books.pass(1);
    books.look();
    CHECK(books.bill() == "//leaves 1 3; //stays 1 5; //unseen 1 0");
  }
  CHECK(books.report().unseen_ends == 2);
}

TEST_CASE("an agent that was stalled does not bill the stall to a container that ended in it") {
  Books books;
  const std::string run = books.start("c", {"whole"});
  books.watch(4);
  books.stop(run);
  books.pass(3600);
  books.look();
  CHECK(books.bill() == "//c 1 3");
}

TEST_CASE("what an earlier boot left is not carried on") {
  Books books;
  books.kubelet_lists(Assignments{pod("p", "u", "other")});
  books.start("c", {"whole"});
  books.watch(4);
  books.start("late", {"whole"});
  books.pass(1);
  books.restart("next boot");
  books.watch(2);
  CHECK(books.bill() == "//c 1 3; //late 1 0; team/p/main 2 4");
}

TEST_CASE("a clock step changes no length, and later time lies where the new clock says") {
  for (const std::int64_t step : {86400, -86400}) {
    Books books;
    books.start("c", {"whole"});
    books.watch(11);
    books.write();
    books.step_clock(step);
    books.watch(5);
    CHECK(books.bill() == "//c 1 15");
    const usage::Period around_the_start{kEpochMs - 100'000, kEpochMs + 100'000};
    CHECK(books.bill(around_the_start) == "//c 1 10");
  }
}

TEST_CASE("a pod seen through its holding file and the kubelet is billed once") {
  for (const std::string uid : {"u", ""}) {
    for (const bool file_first : {true, false}) {
      CAPTURE(uid, file_first);
      Books books;
      std::string run;
      if (file_first) run = books.start("id", {"whole"}, "u");
      if (!file_first) books.kubelet_lists(Assignments{pod("p", uid)});
      books.watch(20);
      books.write();
      if (!file_first) run = books.start("id", {"whole"}, "u");
      books.kubelet_lists(Assignments{pod("p", uid)});
      books.watch(5);
      books.restart();
      books.stop(run);
      books.watch(2);
      books.stop(books.start("restarted", {"whole"}, "u"));
      books.watch(4);
      books.kubelet_lists(Assignments{});
      books.watch(10);
      CHECK(books.bill() == "team/p/main 1 30");
      CHECK(books.report().unseen_ends == 0);
    }
  }
}

TEST_CASE("pods that share a GPU are each billed their fraction") {
  for (const bool uids : {true, false}) {
    Books books;
    books.kubelet_lists(Assignments{pod("a", uids ? "ua" : "", "shared", 4), pod("b", uids ? "ub" : "", "shared", 12)});
    books.look();
    books.start("1", {"shared"}, "ua");
    const std::string second = books.start("2", {"shared"}, "ub");
    books.watch(9);
    books.stop(second);
    books.kubelet_lists(Assignments{pod("a", uids ? "ua" : "", "shared", 4)});
    books.watch(12);
    CHECK(books.bill() == (uids ? "team/a/main 1 5; team/b/main 1 6.75" : "team/a/main 1 5; team/b/main 1 6"));
  }
}

TEST_CASE("a pod too short for the kubelet's answers is still billed") {
  Books books;
  books.kubelet_lists(Assignments{});
  const std::string run = books.start("id", {"shared"}, "u");
  books.watch(1);
  books.stop(run);
  books.watch(1);
  SECTION("under its UID, as the smallest share") {
    books.watch(10);
    CHECK(books.bill() == "/uid:u/id 1 0.063");
  }
  SECTION("under its name, if that follows soon") {
    books.write();
    books.kubelet_lists(Assignments{pod("p", "u", "shared", 8)});
    books.look();
    CHECK(books.bill() == "team/p/main 1 1");
  }
}

TEST_CASE("a GPU's next pod inherits nothing") {
  for (const std::string uid : {"next", ""}) {
    Books books;
    const std::string run = books.start("id", {"whole"}, "first");
    books.watch(100);
    books.stop(run);
    books.kubelet_lists(Assignments{pod("p", uid)});
    books.watch(11);
    CHECK(books.bill() == "/uid:first/id 1 100; team/p/main 1 10");
  }
}

TEST_CASE("a new pod with an old name is another holding") {
  Books books;
  books.kubelet_lists(Assignments{pod("p", "first")});
  books.watch(3);
  books.kubelet_lists(std::nullopt);
  books.watch(100);
  books.kubelet_lists(Assignments{pod("p", "second")});
  books.watch(3);
  CHECK(books.bill() == "team/p/main 2 4");
  CHECK(books.report().unseen_ends == 1);
}

TEST_CASE("a kubelet that is silent, or forgets a running pod, interrupts nothing") {
  for (const auto& meanwhile : {std::optional<Assignments>(), std::optional(Assignments())}) {
    Books books;
    books.start("id", {"whole"}, "u");
    books.kubelet_lists(Assignments{pod("p", "u")});
    books.watch(3);
    books.kubelet_lists(meanwhile);
    books.watch(50);
    books.kubelet_lists(Assignments{pod("p", "u")});
    books.watch(3);
    CHECK(books.bill() == "team/p/main 1 55");
  }
}

TEST_CASE("a container outside Kubernetes is never taken for a pod") {
  Books books;
  books.start("c", {"whole"});
  books.kubelet_lists(Assignments{pod("p", "")});
  books.watch(3);
  CHECK(books.bill() == "//c 1 2; team/p/main 1 2");
}

TEST_CASE("writes, repeated writes, restarts and clock steps at any moment change no bill") {
  check_property("the bill is the containers' lifetimes", [] {
    Books books;
    std::vector<std::string> running;
    std::uint64_t holdings = 0;
    std::uint64_t seconds = 0;
    books.look();
    for (const int action : *rc::gen::container<std::vector<int>>(12, rc::gen::resize(100, rc::gen::inRange(0, 7)))) {
      if (action == 0 || action == 1) running.push_back(books.start("c", {"whole"}));
      if (action == 0 || action == 1) ++holdings;
      if (action == 2 && !running.empty()) books.stop(running.front());
      if (action == 2 && !running.empty()) running.erase(running.begin());
      if (action == 3) books.step_clock(*rc::gen::inRange(-5000, 5000));
      if (action == 4 || action == 5) books.write();
      if (action == 5) books.forget();
      if (action == 6) books.restart();
      books.watch(1);
      seconds += running.size();
    }
    books.look();
    const Bill report = books.report();
    RC_ASSERT(report.total.holdings == holdings);
    RC_ASSERT(report.total.held.milliseconds == seconds * 1000);
  });
}

TEST_CASE("a pod that started without its GPU is unusable from its grant until a container gets one") {
  Books books;
  books.kubelet_lists(Assignments{pod("p", "u")});
  books.watch(20);
  CHECK(books.bill() == "team/p/main 1 19");
  books.started("p", "u");
  books.watch(5);
  books.restart();
  books.watch(5);
  CHECK(books.bill() == "team/p/main 1 0");
  books.start("id", {"whole"}, "u");
  books.watch(4);
  CHECK(books.bill() == "team/p/main 1 4");
  CHECK(books.report().total.unusable.milliseconds == 29'000);
}

TEST_CASE("a pod that got its GPU stays usable between its restarts, and so does one from before the agent") {
  Books books;
  books.started("old", "v");
  books.pass(60);
  books.kubelet_lists(Assignments{pod("p", "u"), pod("old", "v", "other")});
  books.stop(books.start("id", {"whole"}, "u"));
  books.started("p", "u");
  books.watch(11);
  CHECK(books.bill() == "team/old/main 1 10; team/p/main 1 10");
}

TEST_CASE("a pod that only the API server names is billed to its namespace") {
  Books books;
  books.look();
  const std::string run = books.start("id", {"whole"}, "u");
  books.started("brief", "u");
  books.watch(2);
  books.stop(run);
  books.watch(7);
  CHECK(books.bill() == "team/brief/id 1 2");
}

TEST_CASE("how busy a GPU was is the mean over the time that was measured") {
  Books books;
  books.start("c", {"whole"});
  books.watch(3);
  CHECK(!books.report().total.busy);
  books.tracker().set_busy({{"whole", 100}});
  books.watch(1);
  books.write();
  books.write();
  books.forget();
  books.tracker().set_busy({{"whole", 20}});
  books.watch(3);
  books.pass(100);
  books.look();
  CHECK(books.report().total.busy == 400);
}

TEST_CASE("a gap is named if it is long, or if a holding ended in it, or if the kubelet was silent") {
  const auto gaps_after = [](int seconds, bool ends, bool silent_kubelet) {
    Books books;
    const std::string run = books.start("c", {"whole"});
    books.kubelet_lists(Assignments());
    books.watch(3);
    if (ends) books.stop(run);
    if (silent_kubelet) {
      books.tracker().expect_kubelet();
      books.kubelet_lists(std::nullopt);
      books.watch(seconds);
      books.kubelet_lists(Assignments());
    } else {
      books.pass(seconds);
      books.restart();
    }
    books.watch(3);
    return books.report().lapses.size();
  };
  CHECK(gaps_after(50, false, false) == 0);
  CHECK(gaps_after(70, false, false) == 1);
  CHECK(gaps_after(10, true, false) == 1);
  CHECK(gaps_after(70, false, true) == 1);
}

TEST_CASE("a report has one line for each name, in the order of their bytes") {
  Books books;
  for (const char* name : {"b", "12345678a", "\xff", "1234567", "b", "12345678"}) books.start(name, {"whole"});
  books.watch(1);
  CHECK(books.bill() == "//1234567 1 0; //12345678 1 0; //12345678a 1 0; //b 2 0; //\xff 1 0");
}

TEST_CASE("a saved tracker that is damaged or newer is refused by name") {
  CHECK_FAILS(parse_tracker_state("{\"version\": 1", "state"), "state is damaged");
  CHECK_FAILS(parse_tracker_state("{\"version\": 1}", "state"), "state is damaged");
  CHECK_FAILS(parse_tracker_state("{\"version\": 2}", "state"), "later release");
}

TEST_CASE("a saved tracker with a number that does not fit its field is damaged") {
  const Json whole = parse_json(tracker_text({.intervals = {usage::UsageInterval()}}), "state");
  CHECK(parse_tracker_state(dump_json(whole), "state").intervals.size() == 1);
  for (const auto& [place, number] : {std::pair("/tenures/0/since/wall_ms", "1e46"),
                                      {"/tenures/0/until/wall_ms", "9223372036854775808"},
                                      {"/tenures/0/gpu/partitions", "-1"},
                                      {"/tenures/0/gpu/partitions", "4294967297"},
                                      {"/tenures/0/ending", "1e46"},
                                      {"/watched_ms", "0.5"}}) {
    Json damaged = whole;
    damaged[Json::json_pointer(place)] = parse_json(number, "number");
    CHECK_FAILS(parse_tracker_state(dump_json(damaged), "state"), "state is damaged");
  }
}

TEST_CASE("partitions and shares are measured against the whole card and the memory offered") {
  const auto partition = [](unsigned number) {
    return Gpu{.index = number,
               .name = stable_name("0000:10:00.0", number),
               .pci_address = "0000:10:00.0",
               .partition = number,
               .device_id = 0x74a1,
               .vram_bytes = std::uint64_t{24} << 30,
               .card = a_card({.partitions = 4})};
  };
  const Inventory inventory{{partition(0), partition(1), partition(2)}};
  const Settings settings{
      .pools = {{.gpus = parse_selector("1"), .policy = {.sharing = Sharing::memory, .reserve_gib = 4}}}};
  const usage::BilledGpus gpus = usage::billed_gpus(node::judge_node(inventory, settings));
  CHECK(usage::UsageInterval{.gpu = gpus.at(partition(0).name)}.fraction() == 0.25);
  CHECK(usage::UsageInterval{.assignment = {.portion = Portion::memory(10)}, .gpu = gpus.at(partition(1).name)}
            .fraction() == 0.125);
  const usage::UsageInterval slice{.assignment = {.portion = Portion::time_slice(4)},
                                   .gpu = gpus.at(partition(0).name)};
  CHECK(slice.fraction() == 0.0625);
  CHECK(parse_tracker_state(tracker_text({.intervals = {slice}}), "state").intervals.at(0).fraction() == 0.0625);
  CHECK(gpus.at(partition(0).name).model == "0x74a1");
}

}  // namespace
}  // namespace rocport::agent
