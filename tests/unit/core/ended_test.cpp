#include "core/holdings/ended.hpp"

#include <thread>

#include "core/sys/lock.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

// A /run in which the most files are waiting already. It needs a tmpfs, which Linux has at /dev/shm.
class CrowdedRun {
 public:
  CrowdedRun() {
    make_directories(holdings_folder(paths));
    const std::string first = scratch.write("ended/0", "");
    for (std::uint64_t at = 1; at < kMostEndedHoldings; ++at) std::filesystem::create_hard_link(first, waiting(at));
  }

  std::string waiting(std::uint64_t number) const { return scratch.path(fmt::format("ended/{}", number)); }

  // It started at `pid` seconds.
  HoldingKey ended(pid_t pid) const {
    const Holding holding{.key = {{"boot", pid, 1}}, .since = {pid * 1000L, 0}, .gpus = {"a"}};
    scratch.write("holdings/" + holding_name(holding.key), holding_text(holding));
    return holding.key;
  }

  DroppedHoldings dropped() const { return read_dropped_holdings(paths).value_or(DroppedHoldings()); }
  std::size_t left() const { return list_directory(holdings_folder(paths)).size(); }

  Scratch scratch{"/dev/shm"};
  HostPaths paths{.run = scratch.path()};
};

TEST_CASE("ended holdings stop at the cap, and short of the last quarter of blocks or inodes") {
  CHECK(may_keep_another({kMostEndedHoldings - 1, 100, 25, 101, 26}));
  CHECK_FALSE(may_keep_another({kMostEndedHoldings, 100, 100, 100, 100}));
  CHECK_FALSE(may_keep_another({0, 100, 24, 100, 100}));
  CHECK_FALSE(may_keep_another({0, 100, 100, 101, 25}));
  CHECK(may_keep_another({}));
}

TEST_CASE("holdings past the cap are counted until the agent makes room and books the count") {
  const CrowdedRun run;
  CHECK_FALSE(read_dropped_holdings(run.paths));
  const std::int64_t before = read_clocks().wall_ms;
  keep_for_agent(run.paths, {run.ended(7), run.ended(5)});
  const DroppedHoldings two = run.dropped();
  CHECK((two.count == 2 && two.first_ms == 7000 && two.last_ms >= before && run.left() == 0));

  std::filesystem::remove(run.waiting(1));
  keep_for_agent(run.paths, {run.ended(8), run.ended(9)});
  CHECK(status_of(run.scratch.path("ended/boot.8.1.held")));
  forget_dropped_holdings(run.paths, two);
  CHECK((run.dropped().count == 3 && run.dropped().first_ms == 7000));
  forget_dropped_holdings(run.paths, run.dropped());
  CHECK_FALSE(read_dropped_holdings(run.paths));

  // A start that is killed as it begins the record leaves the bare holding there.
  std::filesystem::rename(run.scratch.path("holdings/" + holding_name(run.ended(3))), run.scratch.path("dropped"));
  CHECK((run.dropped().count == 1 && run.dropped().first_ms == 3000));
  keep_for_agent(run.paths, {run.ended(4)});
  CHECK((run.dropped().count == 2 && run.dropped().first_ms == 3000));
}

TEST_CASE("racing starts count each dropped holding once, and wait for nobody") {
  const CrowdedRun run;
  std::vector<HoldingKey> keys;
  for (pid_t pid = 1; pid <= 2000; ++pid) keys.push_back(run.ended(pid));
  {
    const Fd held = lock_open_file(open_file(ended_holdings_folder(run.paths), O_RDONLY), "", std::chrono::seconds(0));
    keep_for_agent(run.paths, keys);
    CHECK(run.left() == keys.size());
  }
  std::vector<std::jthread> starts(4);
  for (std::jthread& start : starts) {
    start = std::jthread([&] {
      for (const HoldingKey& key : keys) keep_for_agent(run.paths, {key});
    });
  }
  starts.clear();
  keep_for_agent(run.paths, keys);
  CHECK(run.dropped().count == keys.size());
}

}  // namespace
}  // namespace rocport
