#include "runtime-config/shim_runtime.hpp"

#include "tests/unit/testing.hpp"

namespace rocport::runtime_config {
namespace {

Program in_bin(const std::string& name) {
  return {name, "/usr/bin/" + name};
}

// What the setting becomes; "-" if the set-up does not rely on it.
std::string setting_after(const RuntimeWish& wish, const ShimFacts& shim) {
  const RuntimeChoice choice = choose_runtime(wish, shim);
  return choice.recorded ? choice.calls : "-";
}

}  // namespace

TEST_CASE("without --default, an engine's runtime is recorded only where no container can lose by it") {
  const RuntimeWish crun{in_bin("crun")};
  const ShimFacts fresh{.fallback = in_bin("runc")};
  const ShimFacts used{.fallback = in_bin("runc"), .in_use = true};
  CHECK(setting_after(crun, fresh) == "crun");
  CHECK(setting_after(crun, {.fallback = in_bin("crun")}) == "crun");
  CHECK(setting_after({in_bin("runc")}, fresh) == "-");
  CHECK(setting_after({in_bin("runsc")}, fresh) == "-");
  CHECK(setting_after({.program = {"crun"}, .is_stock = true}, fresh) == "-");
  CHECK(setting_after(crun, used) == "-");
  CHECK(choose_runtime(crun, used).notes.size() == 1);
  CHECK(setting_after(crun, {.in_use = true}) == "crun");
  CHECK(setting_after(crun, {.setting = in_bin("youki"), .provisional = true}) == "youki");
}

TEST_CASE("a default's runtime yields only to one that somebody chose or relies on") {
  const RuntimeWish stock{in_bin("runc"), true, true};
  const RuntimeWish named{in_bin("youki"), false, true};
  CHECK(setting_after(stock, {.fallback = in_bin("runc")}) == "runc");
  CHECK(setting_after(stock, {.setting = in_bin("crun")}) == "crun");
  CHECK(setting_after(stock, {.setting = in_bin("crun"), .provisional = true}) == "runc");
  CHECK(setting_after(named, {.setting = in_bin("crun")}) == "youki");
  CHECK_FAILS(choose_runtime(named, {.setting = in_bin("crun"), .default_of = "podman"}), "for podman");
  const Program by_path{"/usr/bin/youki", "/usr/bin/youki"};
  CHECK(setting_after(named, {.setting = by_path, .default_of = "podman"}) == by_path.name);
}

TEST_CASE("a user's engine never changes the setting") {
  const ShimFacts shim{.setting = in_bin("crun"), .may_record = false};
  CHECK(setting_after({in_bin("runc"), true, true}, shim) == "-");
  CHECK(setting_after({in_bin("crun"), false, true}, shim) == "-");
  CHECK_FAILS(choose_runtime({in_bin("youki"), false, true}, shim), "have root");
}

}  // namespace rocport::runtime_config
