#include "agent/recorder/ledger_writer.hpp"

#include "core/holdings/holding_file.hpp"
#include "tests/unit/testing.hpp"
#include "usage/database.hpp"

namespace rocport::agent {
namespace {

TEST_CASE("the ledger is never ten seconds behind, which bounds what a power cut loses") {
  const Scratch scratch;
  const HostPaths paths{.run = scratch.path("run"), .state = scratch.path("state")};
  LedgerWriter books(paths);
  books.set_gpus({{"gpu", {.name = "gpu", .model = "M", .device_id = "1", .gib = 16}}});
  const std::vector<Assignment> held = {{.holder = {"default", "pod", "uid", "main"}, .gpu = "gpu"}};
  std::set<std::int64_t> written;
  for (std::int64_t elapsed_ms = 0; elapsed_ms <= 30'000; elapsed_ms += 1000) {
    const Instant now{1'772'323'200'000 + elapsed_ms, 5000 + elapsed_ms};
    books.do_round({{held, now}}, now, false);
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

}  // namespace
}  // namespace rocport::agent
