#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/holdings/holding_file.hpp"
#include "node/snapshot.hpp"

// What `rocport top` and `rocport list` show, as plain data.
namespace rocport::cli {

// What a card's sensors say. The kernel measures a card, so its partitions all have these figures.
struct CardGauges {
  bool asleep = false;
  // Its files hang.
  bool silent = false;
  std::optional<unsigned> busy_percent;
  std::optional<double> watts;
  // Of its hottest sensor.
  std::optional<double> celsius;
  std::optional<std::uint64_t> vram_used;
  std::optional<std::uint64_t> gtt_used;
};

// A container on a GPU, or a process that is in none.
struct Consumer {
  // Of a process outside containers, only the name.
  Holder holder;
  // A container's first process; of one that is not recorded, the first that holds memory.
  pid_t pid = 0;
  std::uint64_t bytes = 0;

  bool is_pod() const { return !holder.pod_uid.empty() || !holder.pod.empty(); }
  bool is_process() const { return !is_pod() && holder.container.empty(); }
};

struct GpuUse {
  node::GpuStatus status;
  CardGauges gauges;
  // Nothing for a GPU that has vanished.
  std::optional<std::uint64_t> used_bytes;
  std::optional<std::uint64_t> total_bytes;
  // Those with the most memory first.
  std::vector<Consumer> consumers;
};

struct UseSample {
  std::shared_ptr<const node::NodeSnapshot> node;
  // One for each of the snapshot's GPUs.
  std::vector<GpuUse> gpus;
  // With their pods' names. Nothing where they cannot be known.
  std::optional<std::vector<Holding>> holdings;
  // What is left out or out of date, and why.
  std::vector<std::string> troubles;
  std::int64_t wall_ms = 0;
};

}  // namespace rocport::cli
