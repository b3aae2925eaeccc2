#include "cli/top/consumers.hpp"
#include "cli/top/gauges.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::cli {
namespace {

constexpr std::uint64_t kOneGib = std::uint64_t{1} << 30U;

node::NodeSnapshot one_gpu(Card card = {}, std::optional<unsigned> partition = {}) {
  return {.gpus = {{.gpu = {.name = "gpu",
                            .pci_address = "card",
                            .partition = partition,
                            .kfd_gpu_id = 7,
                            .vram_bytes = kOneGib,
                            .card = a_card(std::move(card))},
                    .capacity = {.usable_gib = 4}}}};
}

}  // namespace

TEST_CASE("a process counts for the container whose mounts or cgroup it has") {
  const std::string id(64, 'a');
  const std::string other(64, 'b');
  const UseFacts facts{
      .holdings = {{.key = {{.pid = 1}}, .holder = {.container = "user"}, .gpus = {"gpu"}},
                   {.key = {{.pid = 2}}, .holder = {.container = id}, .gpus = {"elsewhere"}}},
      .memory = {{10, 7, 600},
                 {11, 7, 50},
                 {12, 7, 40},
                 {13, 7, 20},
                 {14, 7, 10},
                 {15, 7, 2},
                 {16, 7, 1},
                 {1, 8, 9},
                 {1, 7, ~std::uint64_t{0}}},
      .processes = {{1, {{.first_mount = "100"}}},
                    {10, {{.first_mount = "100"}}},
                    {11, {{.cgroups = "0::/system.slice/docker-" + id + ".scope/inner\n", .first_mount = "300"}}},
                    {12, {{.cgroups = "0::/user.slice/libpod-conmon-" + id + ".scope\n"}, "conmon"}},
                    {13, {{.cgroups = "0::/docker/" + other + "\n"}}},
                    {14, {{.cgroups = "0::/docker/" + other + "\n"}}}}};
  const GpuUse use = attribute_use(one_gpu(), facts).at(0);
  const std::vector<std::tuple<std::string, pid_t, std::uint64_t>> expected = {
      {"user", 1, 600}, {id, 2, 50}, {"", 12, 40}, {other, 13, 30}, {"", 15, 2}, {"", 16, 1}};
  REQUIRE(use.consumers.size() == expected.size());
  for (std::size_t at = 0; at < expected.size(); ++at) {
    const Consumer& each = use.consumers[at];
    CHECK(std::tuple(each.holder.container, each.pid, each.bytes) == expected[at]);
  }
  CHECK(use.used_bytes == 723U);
}

TEST_CASE("a card's own count of memory serves only a whole GPU") {
  const UseFacts facts{.memory = {{1, 7, 5}}, .cards = {{"card", {.vram_used = 20, .gtt_used = 30}}}};
  CHECK(attribute_use(one_gpu(), facts).at(0).used_bytes == 20U);
  CHECK(attribute_use(one_gpu({}, 0), facts).at(0).used_bytes == 5U);
  const GpuUse apu = attribute_use(one_gpu({.unified_memory = true}), facts).at(0);
  CHECK(apu.used_bytes == 30U);
  CHECK(apu.total_bytes == 4 * kOneGib);
  node::NodeSnapshot lost = one_gpu();
  lost.gpus[0].health.fault = Fault::vanished;
  CHECK(!attribute_use(lost, facts).at(0).used_bytes);
}

TEST_CASE("pods are named by the kubelet's logs, and other files there name nothing") {
  const PodNames names({"ml_a-0_1-2", "stray", "x_y_", "a_b_c_d"},
                       {"b-0_ops_side-car-ff.log", ".log", "x_y_z-.log", "x_y_ee.log", "x_y_z-dd.txt"});
  const auto named = [&](Holder holder) {
    names.complete(holder);
    return holder.qualified_pod() + " " + holder.name;
  };
  CHECK(named({.pod_uid = "1-2"}) == "ml/a-0 ");
  CHECK(named({.container = "ff"}) == "ops/b-0 side-car");
  for (const char* id : {"", "ee", "dd"}) CHECK(named({.container = id}) == " ");
}

TEST_CASE("an idle card that may sleep is left alone for long enough, and senseless figures are none") {
  using std::chrono::seconds;
  const Scratch scratch;
  const auto set = [&](const std::string& file, const char* text) { scratch.write("bus/pci/devices/c/" + file, text); };
  set("power/control", "auto");
  set("gpu_busy_percent", "0");
  set("hwmon/hwmon0/temp1_input", "65535000");
  GaugeReader reader({.sys = scratch.path()});
  const GaugeReader::Time start = std::chrono::steady_clock::now();
  CHECK(!reader.read({"c"}, {}, start).at("c").celsius);
  set("gpu_busy_percent", "29");
  set("mem_info_vram_used", "5");
  const CardGauges resting = reader.read({"c"}, {}, start + seconds(6)).at("c");
  CHECK(resting.busy_percent == 0U);
  CHECK(resting.vram_used == 5U);
  SECTION("until its time is up") {
    CHECK(reader.read({"c"}, {}, start + seconds(8)).at("c").busy_percent == 29U);
  }
  SECTION("until a process uses it") {
    CHECK(reader.read({"c"}, {"c"}, start + seconds(6)).at("c").busy_percent == 29U);
  }
}

}  // namespace rocport::cli
