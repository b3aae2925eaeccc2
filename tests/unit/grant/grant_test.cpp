#include "core/grant/grant.hpp"

#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

const Node kKfd{"/dev/kfd", 240, 0};
const Inventory kTwoCards{
    .gpus = {{.index = 0, .render_minor = 128, .card_minor = 1}, {.index = 1, .render_minor = 129, .card_minor = 2}},
    .has_driver = true};

// For "any:N" only the last GPU is free.
std::optional<Grant> grant_for(const Container& container, const Settings& settings = {}) {
  return decide_grant(container, settings, kTwoCards, kKfd,
                      [](unsigned count) { return std::vector<Gpu>(count, kTwoCards.gpus.back()); });
}

Container asking_for(const std::string& selector) {
  return {.variables = {{"AMD_VISIBLE_DEVICES", selector}}};
}

TEST_CASE("a request gets /dev/kfd and the nodes of the GPUs that it names") {
  CHECK(grant_for(asking_for("0"))->requested == std::vector{kKfd, render_node(128)});
  CHECK(grant_for(asking_for("all"))->requested == std::vector{kKfd, render_node(128), render_node(129)});
  CHECK(grant_for(asking_for("any:1"))->requested == std::vector{kKfd, render_node(129)});
  CHECK(grant_for(asking_for("1"), {.card_nodes = true})->requested ==
        std::vector{kKfd, render_node(129), card_node(2)});
}

TEST_CASE("a variable grants nothing in a pod, beside an annotation, or where the settings refuse it") {
  Container pod = asking_for("all");
  pod.cgroups_path = "/kubepods/besteffort/pod1/a";
  CHECK(!grant_for(pod));
  Container annotated = asking_for("all");
  annotated.annotations["rocport.gpus"] = "none";
  CHECK(!grant_for(annotated));
  CHECK(!grant_for(asking_for("all"), {.accept_variables = false}));
}

TEST_CASE("nodes that the spec lists outrank a selector, under any name") {
  Container container = asking_for("all");
  container.nodes = {{kKfd}, {{"/dev/gpu", kDrmMajor, 129}}, {{"/dev/fuse", 10, 229}}};
  const Grant grant = grant_for(container).value();
  CHECK(grant.adopted);
  CHECK(grant.requested.empty());
  CHECK(grant.listed.size() == 2);
  REQUIRE(grant.gpus.size() == 1);
  CHECK(grant.gpus[0].index == 1);
}

TEST_CASE("stale nodes, and another device in a GPU's place, are refused") {
  CHECK_FAILS(grant_for({.nodes = {{kKfd}, {render_node(140)}}, .door = Door::cdi}), "they are stale");
  Container container = asking_for("0");
  container.nodes = {{{"/dev/dri/renderD128", 1, 3}}};
  CHECK_FAILS(grant_for(container), "another device at /dev/dri/renderD128");
}

}  // namespace
}  // namespace rocport
