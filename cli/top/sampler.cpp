#include "cli/top/sampler.hpp"

#include <algorithm>

#include "core/holdings/holdings.hpp"
#include "core/sys/errand.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "node/model.hpp"

namespace rocport::cli {
namespace {

// The inventory costs more than all the rest of a sample, and seldom changes.
constexpr std::chrono::seconds kLookInterval{5};
// A card's sensors and its health are each given up after two seconds.
constexpr std::chrono::seconds kLongestSample{10};

UseSample sample_in_time(const HostPaths& paths, UseSampler::Source source) {
  auto sample = Errand<UseSample>().run([=] { return UseSampler(paths, source).take(); }, kLongestSample);
  if (!sample) {
    fail("the GPUs' files in {} have not answered for {} seconds; see the kernel log", paths.sys,
         kLongestSample.count());
  }
  return std::move(*sample);
}

}  // namespace

UseSampler::UseSampler(const HostPaths& paths, Source source)
    : paths_(paths),
      source_(source),
      monitor_(paths, [paths, database = node::hardware_database_source(paths)](
                          const Gpu& gpu) { return node::name_model(paths, gpu, database); }),
      gauges_(paths) {}

std::shared_ptr<const node::NodeSnapshot> UseSampler::look() {
  const auto look_once = [&] {
    return std::make_shared<const node::NodeSnapshot>(monitor_.look_once(node::NodeMonitor::Checks::health));
  };
  if (source_ != Source::watched_host) return look_once();
  auto watched = monitor_.refresh();
  try {
    // A refresh refuses the view of a user from whom a device cgroup hides some GPUs.
    if (!watched->inventory_trouble.empty()) return look_once();
  } catch (const Error&) {
    // The refresh has said why.
  }
  return watched;
}

void UseSampler::find_holders(UseFacts& facts, UseSample& sample) const {
  facts.pods = read_pod_names();
  try {
    facts.holdings = live_holdings(paths_);
    for (Holding& holding : facts.holdings) facts.pods.complete(holding.holder);
    sample.holdings = facts.holdings;
  } catch (const Error& error) {
    sample.troubles.push_back(fmt::format("holders are left out: {}", error.what()));
  }
}

// A container is booked before it has its own mounts. So its first process is read whenever a new process comes to one
// of its GPUs, which is after that.
void UseSampler::place_processes(UseFacts& facts) {
  const auto read = [&](pid_t pid) {
    facts.processes[pid] = {node::read_place(paths_, pid),
                            read_attribute(fmt::format("{}/{}/comm", paths_.proc, pid)).value_or("")};
  };
  const auto placed = std::exchange(placed_, {});
  std::set<std::string> newly_used;
  for (const VramUse& memory : facts.memory) {
    placed_.emplace(memory.pid, memory.kfd_gpu_id);
    if (placed.contains({memory.pid, memory.kfd_gpu_id})) {
      facts.processes.insert(processes_.extract(memory.pid));
      continue;
    }
    if (!facts.processes.contains(memory.pid)) read(memory.pid);
    for (const Gpu& gpu : node_->inventory.gpus) {
      if (gpu.kfd_gpu_id == memory.kfd_gpu_id) newly_used.insert(gpu.name);
    }
  }
  for (const Holding& holding : facts.holdings) {
    const pid_t first = holding.key.process.pid;
    if (std::ranges::any_of(holding.gpus, [&](const std::string& gpu) { return newly_used.contains(gpu); })) {
      read(first);
    }
    facts.processes.insert(processes_.extract(first));
  }
}

UseSample UseSampler::take() {
  if (const auto now = std::chrono::steady_clock::now(); !node_ || now >= next_look_) {
    node_ = look();
    next_look_ = now + kLookInterval;
  }
  UseSample sample{.node = node_, .wall_ms = read_clocks().wall_ms};
  if (!node_->inventory_trouble.empty()) {
    sample.troubles.push_back("the GPUs are as last seen: " + node_->inventory_trouble);
  }
  if (!node_->settings_trouble.empty() && source_ != Source::dump) {
    sample.troubles.push_back(
        fmt::format("the settings are {}: {}", node_->settings ? "as last read" : "left out", node_->settings_trouble));
  }
  UseFacts facts;
  try {
    facts.memory = read_vram_use(paths_);
  } catch (const Error& error) {
    sample.troubles.push_back(fmt::format("the memory of processes is left out: {}", error.what()));
  }
  if (source_ != Source::dump) {
    find_holders(facts, sample);
    place_processes(facts);
  }
  std::set<std::string> cards;
  std::set<std::string> at_work;
  for (const Gpu& gpu : node_->inventory.gpus) {
    cards.insert(gpu.pci_address);
    if (std::ranges::count(facts.memory, gpu.kfd_gpu_id, &VramUse::kfd_gpu_id) != 0) at_work.insert(gpu.pci_address);
  }
  facts.cards = gauges_.read(cards, at_work);
  sample.gpus = attribute_use(*node_, facts);
  processes_ = std::move(facts.processes);
  return sample;
}

UseSample sample_host() {
  return sample_in_time({}, UseSampler::Source::host_once);
}

UseSample sample_dump(const std::string& sys) {
  // No file can be read or made below this, so a dump and this host's records never mix.
  const std::string nowhere = "/dev/null/none";
  return sample_in_time({.sys = sys, .dev = "", .settings = nowhere, .run = nowhere, .state = nowhere},
                        UseSampler::Source::dump);
}

}  // namespace rocport::cli
