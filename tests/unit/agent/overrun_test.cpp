#include "agent/overrun/decision.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/property.hpp"

namespace rocport::agent {
namespace {

constexpr std::uint64_t kOneGib = std::uint64_t{1} << 30;
constexpr std::string_view kStopPool = "[[pool]]\ngpus = 'all'\nshare = 'memory'\non_overrun = 'stop'\n";

node::NodeSnapshot stopping_node(std::string_view settings = kStopPool, Card card = {}) {
  Inventory inventory;
  inventory.gpus = {{.name = "gpu", .kfd_gpu_id = 7, .vram_bytes = 16 * kOneGib, .card = a_card(std::move(card))}};
  return node::judge_node(inventory, parse_settings(settings, "settings"));
}

Assignment share_of(const std::string& container, unsigned gib) {
  return {{"default", "pod", "uid", container}, "gpu", Portion::memory(gib)};
}

ProcessUse use_by(const std::string& container, pid_t pid, std::uint64_t bytes) {
  return {{pid, 7, bytes}, {"boot", pid, 1}, PodContainer{"/run-of-" + container, "uid", container}};
}

// "main" is above its share, and "side" is at its own.
struct OverrunScene {
  node::NodeSnapshot node = stopping_node();
  std::vector<Assignment> shares = {share_of("main", 2), share_of("side", 3)};
  std::vector<ProcessUse> uses = {use_by("main", 1, 2 * kOneGib), use_by("main", 2, 1), use_by("side", 3, 3 * kOneGib)};

  std::vector<Overrun> found() const { return find_overruns(node, shares, uses); }
};

// With a sample each second, of which `change` alters that of second 10. -1 for none within a minute.
int second_of_stop(const std::function<void(OverrunScene&)>& change, int last_changed = 10) {
  std::vector<Overrun> overruns;
  for (int second = 0; second < 60; ++second) {
    OverrunScene scene;
    if (second >= 10 && second <= last_changed) change(scene);
    const SampleTime now{std::chrono::seconds(second)};
    overruns = time_overruns(scene.found(), overruns, now, now);
    for (const Overrun& overrun : overruns) {
      CHECK(overrun.holder.container == "main");
      if (overrun.is_due()) return second;
    }
  }
  return -1;
}

}  // namespace

TEST_CASE("a container whose processes together pass its share is due after the grace") {
  CHECK(second_of_stop([](OverrunScene&) {}) == 30);
  CHECK(second_of_stop([](OverrunScene& scene) { scene.uses[1] = use_by("main", 9, kOneGib); }) == 30);
  CHECK(second_of_stop([](OverrunScene& scene) { scene.uses.push_back(use_by("other", 9, UINT64_MAX)); }) == 30);
}

TEST_CASE("a dip or a doubt starts the grace anew, and one that lasts stops nothing") {
  const std::vector<std::function<void(OverrunScene&)>> changes = {
      [](auto& scene) { scene.uses[1].bytes = 0; },
      [](auto& scene) { scene.uses[1].bytes = UINT64_MAX - 4095; },
      [](auto& scene) { scene.uses.push_back(use_by("main", 9, 16 * kOneGib + 1)); },
      [](auto& scene) { scene.uses[1].bytes = 12 * kOneGib; },
      [](auto& scene) { scene.uses[1].container.reset(); },
      [](auto& scene) { scene.uses[1].kfd_gpu_id = 8; },
      [](auto& scene) { scene.node.settings_trouble = "broken"; },
      [](auto& scene) { scene.node.inventory_trouble = "broken"; },
      [](auto& scene) { scene.node.inventory.gpus.push_back(scene.node.inventory.gpus[0]); },
      [](auto& scene) { scene.node.gpus[0].health.fault = Fault::lasting_reset; },
      [](auto& scene) { scene.node.gpus[0].health.fault = Fault::vanished; },
      [](auto& scene) { scene.node.gpus[0].gpu.kfd_gpu_id.reset(); },
      [](auto& scene) { scene.node.gpus[0].policy.stops_overruns = false; },
      [](auto& scene) { scene.shares.erase(scene.shares.begin()); },
      [](auto& scene) { scene.shares[0].holder.pod_uid = ""; },
      [](auto& scene) { scene.shares[0].portion = Portion::time_slice(2); },
      [](auto& scene) {
        scene.shares.push_back({scene.shares[0].holder, "gpu"});
      },
      [](auto& scene) { scene.shares.push_back(share_of("main", 1)); },
      [](auto& scene) {
        scene.uses[1].bytes = 5 * kOneGib;
        scene.shares.emplace_back(share_of("main", 1)).holder.pod = "namesake";
      }};
  for (std::size_t at = 0; at < changes.size(); ++at) {
    CAPTURE(at);
    CHECK(second_of_stop(changes[at]) == 41);
    CHECK(second_of_stop(changes[at], 60) == -1);
  }
}

TEST_CASE("a new run, new processes, a new id or a new share has a grace of its own") {
  const std::vector<std::function<void(OverrunScene&)>> changes = {
      [](auto& scene) { scene.uses[0].container->cgroup = scene.uses[1].container->cgroup = "/next"; },
      [](auto& scene) { scene.uses[0].process.start_ticks = scene.uses[1].process.start_ticks = 2; },
      [](auto& scene) { scene.shares[0].portion.amount = 1; },
      [](auto& scene) {
        scene.node.inventory.gpus[0].kfd_gpu_id = scene.node.gpus[0].gpu.kfd_gpu_id = 8;
        for (ProcessUse& use : scene.uses) use.kfd_gpu_id = 8;
      }};
  for (const auto& change : changes) CHECK(second_of_stop(change, 60) == 40);
}

TEST_CASE("time in which no sample was taken is no grace") {
  check_property("any rhythm", [] {
    const auto pauses = *rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 1700));
    OverrunScene scene;
    scene.node.gpus[0].policy.overrun_grace_seconds = 5;
    std::vector<Overrun> overruns;
    SampleTime last_began;
    SampleTime now;
    SampleTime unbroken_since;
    for (std::size_t at = 0; at + 1 < pauses.size(); at += 2) {
      const SampleTime began = now + std::chrono::milliseconds(pauses[at]);
      now = began + std::chrono::milliseconds(pauses[at + 1]);
      if (at == 0 || now - last_began > kLongestSampleGap) unbroken_since = now;
      last_began = began;
      overruns = time_overruns(scene.found(), overruns, began, now);
      RC_ASSERT(!overruns.at(0).is_due() || began - unbroken_since >= std::chrono::seconds(5));
    }
  });
}

TEST_CASE("of several containers on one share, only one that passes it by itself overruns") {
  OverrunScene scene;
  scene.shares = {share_of("main", 3), share_of("side", 3)};
  CHECK(scene.found().empty());
  ++scene.uses[2].bytes;
  REQUIRE(scene.found().size() == 1);
  CHECK(scene.found()[0].holder.container == "side");
}

TEST_CASE("an APU's processes can hold as much as its GTT") {
  OverrunScene scene;
  scene.uses[0].bytes = 20 * kOneGib;
  CHECK_FALSE(scene.found().at(0).doubt.empty());
  scene.node = stopping_node(kStopPool, {.gtt_bytes = 32 * kOneGib, .unified_memory = true});
  CHECK(scene.found().at(0).doubt.empty());
}

TEST_CASE("an init container may use all that it asked for, and another pod's UID entitles to nothing") {
  const std::vector<Tenant> tenants = {{share_of("main", 6)}, {share_of("setup", 2)}};
  PodsByUid pods;
  pods["uid"] = {.pod_namespace = "default", .name = "pod", .containers = {{"setup", {.asked_gib = 8}}}};
  CHECK(entitlements_of(tenants, pods) == std::vector{share_of("main", 6), share_of("setup", 8)});
  pods["uid"].containers["setup"].hands_on_claims = true;
  CHECK(entitlements_of(tenants, pods) == std::vector{share_of("main", 6)});
  pods["uid"].name = "earlier";
  CHECK(entitlements_of(tenants, pods).empty());
}

TEST_CASE("a process is in the container that its cgroup and its mounts both name") {
  const std::string uid = "0a1b2c3d-0000-4000-8000-00000000000a";
  const std::string slice = "kubepods-burstable-pod0a1b2c3d_0000_4000_8000_00000000000a.slice";
  const std::string id(64, 'e');
  const std::string mounts = "pods/" + uid + "/containers/main/0\n";
  const std::string other(32, 'b');
  for (const std::string& cgroup :
       {fmt::format("0::/kubepods/burstable/pod{}/{}", uid, id), fmt::format("0::/../../pod{}/{}", uid, id),
        fmt::format("0::/kubepods.slice/{}/crio-{}.scope", slice, id),
        fmt::format("0::/system.slice/{}:cri-containerd:{}", slice, id),
        fmt::format("4:memory:/docker/{}/kubepods/pod{}/{}", std::string(64, 'd'), uid, id)}) {
    for (const std::string& below : {std::string(), std::string("/container"), fmt::format("/pod{}/{}", other, id)}) {
      CHECK(pod_container_of({fmt::format("9:rdma:/\n{}{}\n", cgroup, below), mounts}) ==
            PodContainer{cgroup, uid, "main"});
    }
    CHECK_FALSE(pod_container_of({cgroup, ""}));
    CHECK_FALSE(pod_container_of({cgroup, fmt::format("pods/{}/containers/main/0\n", other)}));
    CHECK_FALSE(pod_container_of({cgroup, fmt::format("{}pods/{}/containers/side/0\n", mounts, uid)}));
  }
  for (const std::string& cgroup : {std::string(), std::string("0::/"), "0::/docker/" + id, "0::/kubepods/pod" + uid,
                                    fmt::format("0::/kubepods/pod{}/other/{}", uid, id)}) {
    CHECK(container_cgroup_of(cgroup).empty());
    CHECK_FALSE(pod_container_of({cgroup, mounts}));
  }
}

TEST_CASE("the keys on overruns belong to a pool that shares memory") {
  const auto policy = [](const std::string& keys) {
    return parse_settings("[[pool]]\ngpus = '0'\n" + keys, "settings").pools.at(0).policy;
  };
  const std::string shared = "share = 'memory'\n";
  CHECK_FALSE(policy(shared).stops_overruns);
  CHECK_FALSE(policy(shared + "on_overrun = 'report'").stops_overruns);
  CHECK(policy(shared + "overrun_grace_seconds = 86400").overrun_grace_seconds == 86400);
  for (const char* wrong : {"on_overrun = 'kill'", "on_overrun = true", "overrun_grace_seconds = 0",
                            "overrun_grace_seconds = 86401", "overrun_grace_seconds = '30s'"}) {
    CHECK_THROWS(policy(shared + wrong));
  }
  CHECK_THROWS(policy("on_overrun = 'stop'"));
  CHECK_THROWS(policy("share = 'time'\nreplicas = 2\non_overrun = 'stop'"));
  CHECK_THROWS(policy("overrun_grace_seconds = 5"));
}

}  // namespace rocport::agent
