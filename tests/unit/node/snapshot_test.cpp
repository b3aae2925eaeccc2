#include "node/snapshot.hpp"
#include "node/gpu_memory.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/scratch.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::node {
namespace {

Gpu gpu_at(unsigned index, const std::string& address, Card card = {}) {
  return {.index = index,
          .name = stable_name(address, {}),
          .pci_address = address,
          .vram_bytes = std::uint64_t{16} << 30,
          .card = a_card(std::move(card))};
}

TEST_CASE("a GPU that just goes keeps its index and its pool, and one that loses its place is forgotten") {
  const Settings settings = parse_settings("pool = [{gpus = '0', share = 'memory', reserve_gib = 2}]", "settings");
  Inventory inventory{.gpus = {gpu_at(0, "a"), gpu_at(1, "b")}, .numbering = {{"a"}, {"b"}}};
  const Scratch run;
  const HostPaths paths{.run = run.path("rocport")};
  GpuMemory memory(paths);
  CHECK(memory.find_lost(inventory).empty());
  const NodeSnapshot whole = judge_node(inventory, settings);
  CHECK(whole.gpus.at(0).capacity.offered_gib == 14);

  inventory.gpus = {gpu_at(1, "b")};
  const NodeSnapshot short_of_one = judge_node(inventory, settings, {}, memory.find_lost(inventory));
  CHECK(short_of_one.gpus.at(0).health.fault == Fault::vanished);
  CHECK(short_of_one.gpus.at(0).is_shared());
  CHECK(!short_of_one.gpus.at(1).is_shared());
  CHECK(GpuMemory(paths).find_lost(inventory).at(0).vram_bytes == std::uint64_t{16} << 30);
  run.write("rocport-node/gpus.json", "[7, {\"pci_address\": []}]");
  CHECK(GpuMemory(paths).find_lost(inventory).empty());
  CHECK(memory.find_lost(inventory).size() == 1);

  const Inventory passed_through{.gpus = {gpu_at(0, "b")}, .numbering = {{"b"}}};
  CHECK(memory.find_lost(passed_through).empty());
}

TEST_CASE("an APU has the larger of its carve-out and its GTT, and keeps an eighth back") {
  const Inventory inventory{.gpus = {gpu_at(0, "a", {.gtt_bytes = std::uint64_t{96} << 30, .unified_memory = true})},
                            .system_memory_bytes = std::uint64_t{64} << 30};
  const Capacity capacity =
      judge_node(inventory, parse_settings("pool = [{gpus = '0', share = 'memory'}]", "")).gpus.at(0).capacity;
  CHECK(capacity.usable_gib == 64);
  CHECK(capacity.offered_gib == 56);
}

}  // namespace

}  // namespace rocport::node
