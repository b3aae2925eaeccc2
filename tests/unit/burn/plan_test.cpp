#include <numeric>

#include "burn/budget.hpp"
#include "burn/targets.hpp"
#include "core/sys/fd.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::burn {
namespace {

constexpr std::uint64_t kGib = std::uint64_t{1} << 30;

Device gpu_at(const std::string& location, unsigned platform = 0) {
  return {.platform = platform,
          .is_gpu = true,
          .is_amds = true,
          .is_on_rocm = true,
          .location = location,
          .memory_bytes = 16 * kGib,
          .free_bytes = 10 * kGib,
          .largest_buffer = 8 * kGib};
}

TEST_CASE("a card that several platforms show is loaded once, and does not stand in for a missing one") {
  Device on_mesa = gpu_at("");
  on_mesa.is_on_rocm = false;
  const Surroundings two{.granted = {{"/dev/dri/renderD128", "0000:3d:00.0"}, {"/dev/dri/renderD129", "0000:da:00.0"}}};
  const Targets targets = choose_targets({{on_mesa, gpu_at("da:00.0", 1), gpu_at("da:00.0", 2)}}, two, false);
  REQUIRE(targets.chosen.size() == 1);
  CHECK(targets.chosen[0].device.platform == 1);
  CHECK(targets.chosen[0].node == "/dev/dri/renderD129");
  CHECK(contains(targets.shortfall, "1 of the 2 GPUs that are granted, and not /dev/dri/renderD128 (0000:3d:00.0):"));
}

TEST_CASE("cards that differ only in their domain are named by their order, and not at all if one is missing") {
  const Surroundings two{.granted = {{"a", "0001:00:00.0"}, {"b", "0002:00:00.0"}}};
  CHECK(choose_targets({{gpu_at("00:00.0"), gpu_at("00:00.0")}}, two, false).chosen.at(1).address == "0002:00:00.0");
  const Targets one = choose_targets({{gpu_at("00:00.0")}}, two, false);
  CHECK(one.chosen.at(0).node.empty());
  CHECK(contains(one.shortfall, "not all of a (0001:00:00.0)"));
}

TEST_CASE("a GPU with more memory than its card has draws on the system's") {
  for (const std::uint64_t own : {kGib / 2, 16 * kGib}) {
    const Targets targets = choose_targets({{gpu_at("3d:00.0")}}, {.granted = {{"a", "0000:3d:00.0", own}}}, false);
    CHECK(targets.chosen.at(0).device.uses_system_memory == (own < 16 * kGib));
  }
}

TEST_CASE("the test keeps within free memory, a share, a time slice and a part of the system's memory") {
  Device device = gpu_at("");
  const auto mib = [&](const Surroundings& surroundings, std::optional<unsigned> wanted = {}) {
    return plan_layout(device, surroundings, 2, wanted).bytes / kMiB;
  };
  CHECK(mib({}) == 9216);
  CHECK(mib({.share_bytes = kGib}) == 768);
  CHECK(mib({.replicas = 4}) == 3686);
  CHECK(mib({.share_bytes = kGib}, 100) == 100);
  CHECK_FAILS(mib({.share_bytes = kGib}, 1024), "1024 MiB, but this container's share leaves room for 768");
  CHECK_FAILS(mib({}, 10000), "the device's free memory");

  device.uses_system_memory = true;
  CHECK(mib({.spare_system_bytes = 8 * kGib}) == 1024);
  CHECK(mib({.spare_system_bytes = 8 * kGib}, 3000) == 3000);
  CHECK_FAILS(mib({.spare_system_bytes = 8 * kGib}, 4000), "the system's spare memory");
  CHECK_FAILS(mib({.spare_system_bytes = 8 * kMiB}), "the test needs 4 MiB");
}

TEST_CASE("the buffers fill the budget, and none is larger than the device allows") {
  Device device = gpu_at("");
  device.largest_buffer = 100 * kMiB + 5;
  for (const unsigned mib : {4, 5, 8, 33, 127, 128, 165, 9000}) {
    const Layout layout = plan_layout(device, {}, 0, mib);
    const std::uint64_t matrices = std::uint64_t{16} * layout.order * layout.order;
    CHECK(std::accumulate(layout.blocks.begin(), layout.blocks.end(), matrices + kMiB) == mib * kMiB);
    for (const std::uint64_t block : layout.blocks) CHECK((block > 0 && block <= 100 * kMiB && block % kMiB == 0));
  }
}

TEST_CASE("spare memory is the least that the system and each cgroup above the process leave") {
  const Scratch root;
  const auto spare = [&] { return read_surroundings(root.path()).spare_system_bytes; };
  root.write("proc/meminfo", "MemTotal:  900 kB\nMemAvailable:     800 kB\n");
  CHECK(spare() == 800 * 1024UL);
  root.write("proc/self/cgroup", "3:memory:/docker/1\n0::/pod/job\n");
  root.write("sys/fs/cgroup/pod/job/memory.max", "max\n");
  root.write("sys/fs/cgroup/pod/memory.max", "5000\n");
  root.write("sys/fs/cgroup/pod/memory.current", "3000\n");
  root.write("sys/fs/cgroup/pod/memory.stat", "anon 1\ninactive_file 500\n");
  CHECK(spare() == 2500);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "1000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "1200\n");
  CHECK(spare() == 0);
}

}  // namespace
}  // namespace rocport::burn
