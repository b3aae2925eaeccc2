#include <fmt/core.h>

#include "agent/health/story.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::agent {
namespace {

constexpr std::int64_t kAnHourMs = 3'600'000;
constexpr std::int64_t kSomeDayMs = 500'000 * kAnHourMs;

const Health kEccErrors{Fault::uncorrectable_errors, "3 errors"};

void add_split_card(node::NodeSnapshot& node, const std::string& address, unsigned partitions, const Health& health,
                    Card card = {}) {
  const auto shared = std::make_shared<Card>(std::move(card));
  for (unsigned at = 0; at < partitions; ++at) {
    node::GpuStatus& each = node.gpus.emplace_back();
    each.gpu.pci_address = address;
    each.gpu.name = stable_name(address, partitions > 1 ? std::optional(at) : std::nullopt);
    each.gpu.card = shared;
    each.health = health;
  }
}

std::vector<Finding> one_finding(const std::string& faults, const std::string& uid = "u") {
  return {{{"n", "pod", uid}, "card", faults, "text"}};
}

// "U" for each GpuUnhealthy, and "H" for each GpuHealthy.
std::string initials(const std::vector<Notice>& notices) {
  std::string letters;
  for (const Notice& each : notices) letters += each.reason.at(3);
  return letters;
}

TEST_CASE("a card's partitions make one finding for the Node, and one for each pod on them") {
  node::NodeSnapshot node;
  add_split_card(node, "0000:10:00.0", 8, kEccErrors);
  add_split_card(node, "0000:20:00.0", 1, {});
  const auto on = [&](std::size_t gpu, const char* pod, const char* container) {
    return Tenant{{{"n", pod, "", container}, node.gpus[gpu].gpu.name}};
  };
  std::vector<Tenant> tenants = {on(0, "two", "a"), on(1, "two", "b"), on(8, "well", "a"), on(2, "", "docker"),
                                 on(3, "admin", "a")};
  tenants.back().only_watches = true;
  std::vector<std::string> lines;
  for (const Finding& each : findings_of(node, tenants)) lines.push_back(each.pod.pod + ": " + each.text);
  CHECK(lines == std::vector<std::string>{": all 8 partitions of GPU pci-0000-10-00.0 are unhealthy: 3 errors", ": ",
                                          "two: GPUs pci-0000-10-00.0-p0, pci-0000-10-00.0-p1 are unhealthy: 3 errors",
                                          "well: "});
  CHECK(condition_of(node) == HealthCondition{true, "UncorrectableErrors", lines.front().substr(2)});
}

TEST_CASE("GPUs that vanish while their card changes mode are no fault") {
  node::NodeSnapshot node;
  add_split_card(node, "0000:10:00.0", 8, {Fault::vanished, "gone"}, {.changing = true});
  CHECK(findings_of(node, {}).empty());
  CHECK(!condition_of(node).unhealthy);
  CHECK(obstacles_of(node, {}).empty());
}

TEST_CASE("a condition's message is short and printable, whatever the reasons") {
  node::NodeSnapshot node;
  for (int card = 10; card < 74; ++card) {
    add_split_card(node, fmt::format("0000:{}:00.0", card), 1, {Fault::lasting_reset, "a\nb \xff \u00e9"});
  }
  const std::string message = condition_of(node).message;
  CHECK(message.size() <= 1024);
  CHECK(printable(message) == message);
}

TEST_CASE("a GPU that Kubernetes lacks has the likely cause, and one that is kept back has no entry") {
  node::NodeSnapshot node;
  add_split_card(node, "0000:10:00.0", 1, {}, {.compute_partition = "spx", .memory_partition = "nps1"});
  add_split_card(node, "0000:20:00.0", 1, {}, {.compute_partition = "cpx", .memory_partition = "nps1"});
  const std::string first = node.gpus[0].gpu.name;
  CHECK(obstacles_of(node, {.gpus = {first}}).at(first).empty());
  CHECK(contains(obstacles_of(node, {}).at(first), "differ in mode (cpx_nps1, spx_nps1)"));
  node.gpus[1].policy.offered = false;
  CHECK(obstacles_of(node, {.has_offerer = false}) == Obstacles{{first, "rocport-plugin is down, or stands by"}});
}

TEST_CASE("a fault is told once, again before its event expires, and then its end") {
  HealthStory story("", kSomeDayMs);
  CHECK(story.follow(one_finding(""), kSomeDayMs).empty());
  CHECK(story.text().empty());
  std::string told;
  for (std::int64_t time = 0; time <= kAnHourMs; time += 5000) {
    told += initials(story.follow(one_finding("g=vanished"), kSomeDayMs + time));
  }
  CHECK(told == "UUU");
  CHECK(initials(story.follow(one_finding(""), kSomeDayMs + kAnHourMs + 1)) == "H");
  CHECK(story.follow(one_finding(""), kSomeDayMs + 3 * kAnHourMs).empty());
  CHECK(story.text().empty());
}

TEST_CASE("a flapping GPU makes few events, and the last never calls it healthy while it is not") {
  for (const std::int64_t period_ms : {3000, 60'000, 590'000, 610'000}) {
    for (const char* other : {"", "g=lasting_reset"}) {
      HealthStory story("", kSomeDayMs);
      std::string told;
      std::int64_t time = 0;
      for (; time < 4 * kAnHourMs; time += 3000) {
        const std::string faults = time / period_ms % 2 == 0 ? "g=vanished" : other;
        told += initials(story.follow(one_finding(faults), kSomeDayMs + time));
        if (!faults.empty()) REQUIRE(told.back() == 'U');
      }
      CHECK(told.size() <= 4UL * 8);
      told += initials(story.follow(one_finding(""), kSomeDayMs + time));
      told += initials(story.follow(one_finding(""), kSomeDayMs + time + 600'000));
      CHECK(told.back() == 'H');
    }
  }
}

TEST_CASE("a successor repeats nothing, and tells what has changed meanwhile") {
  HealthStory first("", kSomeDayMs);
  first.follow(one_finding("g=vanished"), kSomeDayMs);
  const auto after = [&](std::int64_t time, const std::vector<Finding>& findings) {
    HealthStory next(first.text(), kSomeDayMs + time);
    next.follow({}, kSomeDayMs + time);
    return initials(next.follow(findings, kSomeDayMs + time));
  };
  CHECK(after(1000, one_finding("g=vanished")).empty());
  CHECK(after(1000, one_finding("g=vanished", "")).empty());
  CHECK(after(-kAnHourMs, one_finding("g=vanished")).empty());
  CHECK(after(1000, one_finding("g=vanished", "a namesake's")) == "U");
  CHECK(after(1000, one_finding("", "a namesake's")).empty());
  CHECK(after(48 * kAnHourMs, one_finding("")) == "H");
  for (const char* damaged :
       {"{", "[]", R"({"version":1,"told":[7,{"to":1,"times":[-1,"a",18446744073709551615]}]})"}) {
    CHECK(initials(HealthStory(damaged, kSomeDayMs).follow(one_finding("g=vanished"), kSomeDayMs)) == "U");
  }
}

TEST_CASE("a successor does not take a lasting reset for over before it could have seen it") {
  HealthStory first("", kSomeDayMs);
  first.follow(one_finding("g=lasting_reset"), kSomeDayMs);
  HealthStory next(first.text(), kSomeDayMs);
  CHECK(next.follow(one_finding(""), kSomeDayMs + 25'000).empty());
  CHECK(initials(next.follow(one_finding(""), kSomeDayMs + 45'000)) == "H");
}

}  // namespace
}  // namespace rocport::agent
