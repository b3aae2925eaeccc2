#include "agent/recorder/ledger_writer.hpp"

#include <filesystem>
#include <thread>

#include "agent/recorder/backlog.hpp"
#include "core/holdings/holding_file.hpp"
#include "tests/unit/testing.hpp"
#include "usage/database.hpp"

namespace rocport::agent {
namespace {

// On a slow machine a write outlasts its round, and the tests' clock must not run on meanwhile.
void do_whole_round(LedgerWriter& books, const KubeletAnswer& answer) {
  books.do_round({answer}, answer.time, false);
  while (books.is_writing()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    books.do_round({}, answer.time, false);
  }
}

TEST_CASE("the ledger is never ten seconds behind, which bounds what a power cut loses") {
  const Scratch scratch;
  const HostPaths paths{.run = scratch.path("run"), .state = scratch.path("state")};
  LedgerWriter books(paths, "node");
  books.tracker().set_gpus({{"gpu", {.name = "gpu", .model = "M", .device_id = "1", .gib = 16}}});
  const std::vector<Assignment> held = {{.holder = {"default", "pod", "uid", "main"}, .gpu = "gpu"}};
  std::set<std::int64_t> written;
  for (std::int64_t elapsed_ms = 0; elapsed_ms <= 30'000; elapsed_ms += 1000) {
    const Instant now{1'772'323'200'000 + elapsed_ms, 5000 + elapsed_ms};
    do_whole_round(books, {held, now});
    const std::int64_t billed_ms =
        usage::Database(paths.ledger()).query_number("SELECT sum(end_ms - start_ms) FROM holdings");
    CHECK(billed_ms <= elapsed_ms);
    // The rest of the ten seconds is for the disk.
    CHECK(elapsed_ms - billed_ms <= 5000);
    written.insert(billed_ms);
  }
  // Nor is it written in every round.
  CHECK(written.size() <= 10);
}

TEST_CASE("with a ledger that cannot be written, the state stays small, and each holding is booked or counted lost") {
  // The backlog leaves a quarter of its file system free, which a well-filled disk does not have.
  const Scratch scratch("/dev/shm");
  const HostPaths paths{.run = scratch.path("run"), .state = scratch.path("state")};
  std::filesystem::create_directories(paths.ledger());
  std::optional<LedgerWriter> books(std::in_place, paths, "node");
  std::int64_t elapsed_ms = 0;
  std::int64_t pods = 0;
  const auto round_with = [&](int new_pods) {
    elapsed_ms += 1000;
    const Instant now{1'772'323'200'000 + elapsed_ms, elapsed_ms};
    KubeletAnswer answer{.time = now};
    for (; new_pods > 0; --new_pods) answer.assignments.push_back({{"default", std::to_string(++pods)}, "gpu"});
    do_whole_round(*books, answer);
    CHECK(books->tracker().state().intervals.size() < 400);
  };
  for (int round = 0; round < 60; ++round) round_with(100);
  CHECK(books->lost_holdings() == 0);
  const std::string last = backlog_files(paths).back();
  const std::uintmax_t size = std::filesystem::file_size(last);
  std::filesystem::resize_file(last, kLargestBacklog);
  for (int round = 0; round < 10; ++round) round_with(100);
  const auto lost = static_cast<std::int64_t>(books->lost_holdings());
  CHECK(lost >= 800);

  books.emplace(paths, "node");
  std::filesystem::resize_file(last, size);
  std::filesystem::remove(paths.ledger());
  round_with(0);
  const usage::Database ledger(paths.ledger());
  CHECK(ledger.query_number("SELECT count(*) FROM watches") == 0);
  for (int round = 0; round < 3; ++round) round_with(0);
  CHECK(backlog_files(paths).empty());
  CHECK(ledger.query_number("SELECT sum(holdings) FROM losses") == lost);
  CHECK(ledger.query_number("SELECT count(*) FROM holdings") == pods - lost);
  CHECK(ledger.query_number("SELECT count(*) FROM watches") == 1);
}

}  // namespace
}  // namespace rocport::agent
