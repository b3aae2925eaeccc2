#include "cli/top/consumers.hpp"

#include <algorithm>
#include <functional>

#include "core/holdings/holder_text.hpp"

namespace rocport::cli {
namespace {

const SeenProcess& process_of(const UseFacts& facts, pid_t pid) {
  static const SeenProcess unknown;
  const auto found = facts.processes.find(pid);
  return found != facts.processes.end() ? found->second : unknown;
}

// Every engine's ids are 64 hexadecimal digits. Podman's monitor has one in its cgroup too, and is in no container.
std::string_view engine_id_in(std::string_view cgroups) {
  constexpr std::size_t length = 64;
  constexpr std::string_view digits = "0123456789abcdef";
  for (std::size_t at = cgroups.find_first_of(digits); at < cgroups.size();) {
    const std::size_t end = std::min(cgroups.find_first_not_of(digits, at), cgroups.size());
    if (end - at == length && !cgroups.substr(0, at).ends_with("conmon-")) return cgroups.substr(at, length);
    at = cgroups.find_first_of(digits, end);
  }
  return {};
}

// An engine puts a container's id in its cgroup. A bare runtime's container may have any cgroup, so its mounts tell.
const Holding* holding_of(const UseFacts& facts, pid_t pid, const std::string& gpu) {
  const node::ProcessPlace& place = process_of(facts, pid).place;
  const std::string_view engine_id = engine_id_in(place.cgroups);
  const auto found = std::ranges::find_if(facts.holdings, [&](const Holding& each) {
    if (each.key.reserved) return false;
    const node::ProcessPlace& first = process_of(facts, each.key.process.pid).place;
    return each.key.process.pid == pid || (!engine_id.empty() && engine_id == each.holder.container) ||
           (!place.first_mount.empty() && place.first_mount == first.first_mount && each.holds(gpu));
  });
  return found != facts.holdings.end() ? &*found : nullptr;
}

// A container that got its nodes some other way, or a process of the host.
Consumer unrecorded(const UseFacts& facts, pid_t pid) {
  const SeenProcess& process = process_of(facts, pid);
  Holder holder{.pod_uid = node::pod_uid_in(process.place.cgroups),
                .container = std::string(engine_id_in(process.place.cgroups))};
  facts.pods.complete(holder);
  Consumer consumer{holder, pid};
  if (consumer.is_process()) consumer.holder.name = holder_text(process.name);
  return consumer;
}

void add_memory(GpuUse& use, const UseFacts& facts, const VramUse& memory) {
  const Holding* holding = holding_of(facts, memory.pid, use.status.gpu.name);
  const Consumer one =
      holding != nullptr ? Consumer{holding->holder, holding->key.process.pid} : unrecorded(facts, memory.pid);
  auto known = std::ranges::find_if(use.consumers, [&](const Consumer& each) {
    return each.holder == one.holder && (each.pid == one.pid || (holding == nullptr && !one.is_process()));
  });
  if (known == use.consumers.end()) known = use.consumers.insert(known, one);
  known->bytes += memory.bytes;
  *use.used_bytes += memory.bytes;
}

// The card's own counters include what graphics and the driver hold, but cannot be split among partitions. An APU
// computes in its carve-out or in the GTT.
void add_cards_memory(GpuUse& use) {
  const Gpu& gpu = use.status.gpu;
  if (gpu.partition) return;
  use.used_bytes = std::max(use.used_bytes, use.gauges.vram_used);
  if (!gpu.card->unified_memory) return;
  use.used_bytes = std::max(use.used_bytes, use.gauges.gtt_used);
  const std::uint64_t usable = std::uint64_t{use.status.capacity.usable_gib} << 30U;
  if (usable > use.total_bytes.value_or(0)) use.total_bytes = usable;
}

}  // namespace

std::vector<GpuUse> attribute_use(const node::NodeSnapshot& node, const UseFacts& facts) {
  std::vector<GpuUse> uses;
  uses.reserve(node.gpus.size());
  for (const node::GpuStatus& status : node.gpus) {
    GpuUse& use = uses.emplace_back(GpuUse{.status = status, .total_bytes = status.gpu.vram_bytes});
    for (const Holding& holding : facts.holdings) {
      if (holding.holds(status.gpu.name)) use.consumers.push_back({holding.holder, holding.key.process.pid});
    }
    // KFD may have given a vanished GPU's id to another.
    if (!status.is_present()) continue;
    if (const auto card = facts.cards.find(status.gpu.pci_address); card != facts.cards.end()) {
      use.gauges = card->second;
    }
    use.used_bytes = 0;
    for (const VramUse& memory : facts.memory) {
      if (memory.kfd_gpu_id == status.gpu.kfd_gpu_id && !memory.has_wrapped()) add_memory(use, facts, memory);
    }
    add_cards_memory(use);
    std::ranges::stable_sort(use.consumers, std::greater(), &Consumer::bytes);
  }
  return uses;
}

}  // namespace rocport::cli
