// The decisions behind the plugin that a test of the program cannot reach: every small topology.
#include <bit>
#include <random>

#include "core/host/placement.hpp"
#include "tests/unit/cards.hpp"
#include "tests/unit/testing.hpp"

namespace rocport {
namespace {

// Cards of up to `most_partitions`, with hives and NUMA nodes that cut across each other.
std::vector<Gpu> random_gpus(std::mt19937& random, unsigned count, unsigned most_partitions) {
  std::vector<Gpu> gpus;
  while (gpus.size() < count) {
    Gpu gpu{.pci_address = std::to_string(gpus.size()),
            .hive_id = random() % 3,
            .card = a_card({.numa_node = random() % 3})};
    for (unsigned left = 1 + random() % most_partitions; left > 0 && gpus.size() < count; --left) {
      gpu.index = gpus.size();
      gpus.push_back(gpu);
    }
  }
  return gpus;
}

GpuSet gpus_in(const std::vector<Gpu>& gpus, unsigned mask) {
  GpuSet set;
  for (const Gpu& gpu : gpus) {
    if ((mask >> gpu.index & 1) != 0) set.push_back(&gpu);
  }
  return set;
}

std::array<int, 3> closeness(const GpuSet& set) {
  std::array<int, 3> pairs{};
  for (const Gpu* one : set) {
    for (const Gpu* other : set) {
      const bool same_card = one->pci_address == other->pci_address;
      pairs[0] += same_card;
      pairs[1] += same_card || (one->hive_id != 0 && one->hive_id == other->hive_id);
      pairs[2] += one->card->numa_node == other->card->numa_node;
    }
  }
  return pairs;
}

TEST_CASE("the choice of GPUs and its remainder equal the exhaustive best") {
  std::mt19937 random(1);
  for (int round = 0; round < 600; ++round) {
    const unsigned count = 1 + random() % 10;
    const std::vector<Gpu> gpus = random_gpus(random, count, 1 + round % 4);
    const unsigned all = (1U << count) - 1;
    const unsigned required = round % 2 == 0 ? 0 : all & random() & random();
    const int size = std::popcount(required) + static_cast<int>(random() % (std::popcount(all & ~required) + 1));
    const auto score = [&](unsigned mask) {
      return std::pair(closeness(gpus_in(gpus, mask)), closeness(gpus_in(gpus, ~mask)));
    };
    decltype(score(0)) best;
    for (unsigned mask = 0; mask <= all; ++mask) {
      if (std::popcount(mask) == size && (mask & required) == required) best = std::max(best, score(mask));
    }
    unsigned chosen = 0;
    for (const Gpu* gpu : choose_connected_gpus(gpus_in(gpus, all), size, gpus_in(gpus, required))) {
      chosen ^= 1U << gpu->index;
    }
    CAPTURE(round);
    REQUIRE(std::popcount(chosen) == size);
    REQUIRE((chosen & required) == required);
    REQUIRE(score(chosen) == best);
  }
}

TEST_CASE("the search ends on the largest inventory, and still keeps to one hive") {
  std::vector<Gpu> gpus(kMostGpus);
  GpuSet free;
  for (unsigned index = 0; index < kMostGpus; ++index) {
    gpus[index] = {.index = index, .pci_address = std::to_string(index), .hive_id = 1 + index % 16};
    gpus[index].card = a_card({.numa_node = index % 61});
    free.push_back(&gpus[index]);
  }
  const GpuSet chosen = choose_connected_gpus(free, 64);
  CHECK(closeness(chosen)[1] == 64 * 64);
  CHECK_FAILS(choose_connected_gpus(chosen, 65), "only 64 are free");
}

}  // namespace
}  // namespace rocport
