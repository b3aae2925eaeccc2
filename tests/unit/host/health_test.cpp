#include "core/host/health.hpp"

#include <cerrno>
#include <fstream>

#include "tests/unit/scratch.hpp"
#include "tests/unit/testing.hpp"

#if __has_include(<catch2/generators/catch_generators.hpp>)
#include <catch2/generators/catch_generators.hpp>
#endif

namespace rocport {
namespace {

using namespace std::chrono_literals;

struct WatchedCard {
  Scratch folder;
  CardSigns signs;

  // In place, as the driver's files change.
  void set(const std::string& file, std::string_view text) const {
    make_directories(parent_of(folder.path(file)));
    std::ofstream(folder.path(file)) << text;
  }
  Fault verdict_at(std::chrono::seconds time) const { return judge_card("card", signs, SignTime(time)).fault; }
  Fault fault_at(std::chrono::seconds time, Recount recount = Recount::when_due) {
    signs = read_signs(folder.path(), signs, SignTime(time), recount);
    return verdict_at(time);
  }
  Fault answer_at(std::chrono::seconds time, int error) {
    signs.answers = with_answer(signs.answers, error, SignTime(time));
    return verdict_at(time);
  }
};

TEST_CASE_METHOD(WatchedCard, "a GPU that does not answer is unhealthy only once that has lasted") {
  set("power/runtime_status", "error");
  CHECK(fault_at(100s) == Fault::none);
  CHECK(fault_at(99s + kLastingReset) == Fault::none);
  CHECK(fault_at(100s + kLastingReset) == Fault::lasting_reset);
  set("power/runtime_status", "active");
  CHECK(fault_at(200s) == Fault::none);
  set("power/runtime_status", "error");
  CHECK(fault_at(300s) == Fault::none);
}

TEST_CASE_METHOD(WatchedCard, "any lasting error of a sensor that has answered is a failed recovery") {
  const int error = GENERATE(EOPNOTSUPP, EINVAL, ETIME, EREMOTEIO, EIO, ENODEV);
  CHECK(answer_at(100s, 0) == Fault::none);
  CHECK(answer_at(105s, EBUSY) == Fault::none);
  CHECK(answer_at(110s, error) == Fault::none);
  CHECK(answer_at(105s + kLastingReset, error) == Fault::failed_recovery);
  CHECK(answer_at(130s, 0) == Fault::none);
}

TEST_CASE_METHOD(WatchedCard, "a sensor that a chip lacks, or that we cannot open, is no fault") {
  const int error = GENERATE(EOPNOTSUPP, EINVAL, ENOENT, EACCES, EMFILE);
  CHECK(answer_at(100s, error) == Fault::none);
  CHECK(answer_at(150s, error) == Fault::none);
}

TEST_CASE_METHOD(WatchedCard, "with nobody watching, an error that no reset gives is a fault at once") {
  CHECK(answer_at(100s, ETIME) == Fault::failed_recovery);
  CHECK(answer_at(200s, 0) == Fault::none);
  CHECK(answer_at(1000s, EPERM) == Fault::none);
}

TEST_CASE_METHOD(WatchedCard, "uncorrectable errors stand while the GPU sleeps or cannot count") {
  set("ras/umc_err_count", "ue: 1\nce: 0\n");
  CHECK(fault_at(0s) == Fault::uncorrectable_errors);
  set("ras/umc_err_count", "Query currently inaccessible\n");
  CHECK(fault_at(100s) == Fault::uncorrectable_errors);
  set("power/runtime_status", "suspended");
  set("ras/umc_err_count", "ue: 0\nce: 0\n");
  CHECK(fault_at(200s) == Fault::uncorrectable_errors);
  set("power/runtime_status", "active");
  CHECK(fault_at(300s) == Fault::none);
}

TEST_CASE_METHOD(WatchedCard, "counters are read when that is due or asked for, and when they are new files") {
  set("ras/aca_umc", "ue: 0\nce: 3\nde: 2\n");
  set("ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R\n0x00000002 : 0x00001000 : P\n");
  CHECK(fault_at(100s) == Fault::none);
  CHECK(signs.errors.blocks.at("aca_umc") == BlockErrors{"umc", 3, 0, 2});
  CHECK(signs.errors.bad_pages == 2);
  set("ras/aca_umc", "ue: 1\n");
  CHECK(fault_at(99s + kCountingInterval) == Fault::none);
  CHECK(fault_at(100s + kCountingInterval) == Fault::uncorrectable_errors);
  set("ras/aca_umc", "ue: 0\n");
  CHECK(fault_at(101s + kCountingInterval, Recount::now) == Fault::none);
  folder.write("ras/aca_umc", "ue: 4\n");
  CHECK(fault_at(102s + kCountingInterval) == Fault::uncorrectable_errors);
}

TEST_CASE_METHOD(WatchedCard, "an accepted count excuses that count alone") {
  signs.accepted = {{"umc_err_count", 5}};
  for (const auto& [count, fault] : {std::pair(5, Fault::none), std::pair(6, Fault::uncorrectable_errors),
                                     std::pair(0, Fault::none), std::pair(2, Fault::uncorrectable_errors)}) {
    set("ras/umc_err_count", fmt::format("ue: {}\n", count));
    CHECK(fault_at(0s, Recount::now) == fault);
  }
  set("ras/umc_err_count", "ue: 5\n");
  set("ras/gfx_err_count", "ue: 5\n");
  CHECK(fault_at(0s) == Fault::uncorrectable_errors);
}

}  // namespace
}  // namespace rocport
