#include "core/host/inventory.hpp"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>
#include <system_error>
#include <thread>

#include "core/host/gpu_details.hpp"
#include "core/host/kfd_properties.hpp"
#include "core/host/pci.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Domain, bus, device and function, in an order that sorts as addresses do.
using Location = std::uint64_t;
constexpr Location kFunctionBits = 7;

struct Topology {
  std::multimap<Location, Gpu> gpus;
  std::vector<unsigned> cpu_nodes;
  std::vector<UnavailableGpu> hidden;
  // A sign that the driver is at work on it.
  std::string unsettled;
  // The scan must not be used at all.
  bool torn = false;
};

std::string address_of(Location location) {
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", location >> 16, location >> 8 & 0xff, location >> 3 & 0x1f,
                     location & 7);
}

void add_node(Topology& topology, unsigned node, const KfdProperties& properties, const std::string& folder) {
  const auto value = [&](std::string_view key) { return properties.find(key).value_or(0); };
  const auto simd_count = properties.find("simd_count");
  if (simd_count.value_or(0) == 0) {
    if (!simd_count && value("drm_render_minor") != 0) fail("{}/{}/properties has no valid simd_count", folder, node);
    topology.cpu_nodes.push_back(node);
    return;
  }
  if (value("domain") == 0 && value("location_id") == 0 && value("drm_render_minor") == 0) {
    topology.unsettled = fmt::format("KFD node {} has no address yet", node);
    return;
  }
  Gpu gpu;
  gpu.kfd_node = node;
  // The kernel prints -1 for none, and minors have 20 bits.
  gpu.render_minor = value("drm_render_minor") < 1U << 20 ? value("drm_render_minor") : 0;
  gpu.device_id = value("device_id");
  gpu.unique_id = value("unique_id");
  gpu.hive_id = value("hive_id");
  gpu.gfx_target = gfx_target_name(value("gfx_target_version"));
  gpu.simd_count = *simd_count;
  if (const auto per_cu = value("simd_per_cu")) gpu.cu_count = gpu.simd_count / per_cu;
  gpu.xcc_count = std::max<unsigned>(value("num_xcc"), 1);
  topology.gpus.emplace((value("domain") & 0xffffffff) << 16 | (value("location_id") & 0xffff), std::move(gpu));
  if (topology.gpus.size() > kMostGpus) fail("{} holds more than the limit of {} GPUs", folder, kMostGpus);
}

Topology read_nodes(const std::string& folder) {
  Topology topology;
  const Fd nodes = open_file(folder, O_PATH | O_DIRECTORY);
  const std::vector<unsigned> numbers = numbered_entries(folder);
  if (numbers.empty() || numbers.back() != numbers.size() - 1) topology.unsettled = "some of KFD's nodes are missing";
  for (const unsigned node : numbers) {
    if (const auto properties = read_attribute(std::to_string(node) + "/properties", nodes.get())) {
      add_node(topology, node, KfdProperties(*properties), folder);
    } else if (errno == EPERM) {
      topology.hidden.push_back({.name = fmt::format("KFD node {}", node),
                                 .reason = "this process's device cgroup hides it; a service needs "
                                           "DeviceAllow=char-drm rw"});
    } else if (const int code = errno; code == ENOENT || code == ENODEV) {
      topology.torn |= status_of(fmt::format("{}/{}", folder, node)).has_value();
      topology.unsettled =
          fmt::format("cannot read {}/{}/properties: {}", folder, node, std::generic_category().message(code));
    } else {
      fail_errno("cannot read {}/{}/properties", folder, node);
    }
  }
  return topology;
}

// When a GPU comes, goes or is split, the driver deletes every node and makes them again under new numbers. It moves
// the generation only afterwards, and fills in a new node's address later still, so each of these is a sign to wait.
Topology read_topology(const std::string& folder, std::chrono::milliseconds patience) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (auto pause = 1ms;; pause = std::min(2 * pause, 50ms)) {
    const std::optional<std::string> generation = read_attribute(folder + "/generation_id");
    Topology topology = read_nodes(folder + "/nodes");
    if (read_attribute(folder + "/generation_id") != generation) {
      topology.torn = true;
      topology.unsettled = folder + " keeps changing";
    }
    if (topology.unsettled.empty()) return topology;
    // However slow one scan was, it gets a few more tries.
    if (pause >= 8ms && std::chrono::steady_clock::now() > deadline) {
      if (topology.torn) fail("{}; try again when the driver has settled", topology.unsettled);
      return topology;
    }
    std::this_thread::sleep_for(pause);
  }
}

// Whole GPUs can be checked against the PCI bus. Partitions cannot.
bool is_every_gpu_present(const std::vector<Gpu>& gpus, const HostPaths& paths) {
  const auto is_missing = [&](const PciDevice& card) {
    return card.driver == "amdgpu" && std::ranges::count(gpus, card.address, &Gpu::pci_address) == 0;
  };
  const auto may_be_split = [&](const Gpu& gpu) {
    const std::string file = paths.pci_device(gpu.pci_address) + "/current_compute_partition";
    return gpu.partition || read_attribute(file).value_or("SPX") != "SPX";
  };
  return !gpus.empty() && std::ranges::none_of(gpus, may_be_split) &&
         std::ranges::none_of(read_pci_gpus(paths), is_missing);
}

// KFD puts a partition's number into the function bits of its GPU's address. Virtual functions and GPUs passed into
// one slot of a virtual machine use those bits too, but they are PCI devices in their own right.
//
// So a node at 05:00.3 is the device 05:00.3 if amdgpu drives such a device, and otherwise partition 3 of 05:00.0.
// Nodes come in order of location, and once a slot has shown a partition, all its later nodes are partitions of that
// card, which spares a look at the bus for each. A card is known to be split only when a partition above 0 is seen, so
// names are given in a second pass: "-p0" if it is, and no ending if it is not.
std::vector<Gpu> name_gpus(std::multimap<Location, Gpu>&& located, const HostPaths& paths) {
  std::vector<Gpu> gpus;
  gpus.reserve(located.size());
  std::set<std::string> split;
  std::optional<Location> split_slot;
  for (auto& [location, gpu] : located) {
    const unsigned function = location & kFunctionBits;
    const Location slot = location & ~kFunctionBits;
    const bool slot_is_split = split_slot == slot;
    const bool own_device =
        function != 0 && !slot_is_split && read_pci_device(paths, address_of(location)).driver == "amdgpu";
    gpu.pci_address = slot_is_split ? gpus.back().pci_address : address_of(own_device ? location : slot);
    if (function != 0 && !own_device) split_slot = slot;
    gpu.partition = own_device ? 0 : function;
    // Some drivers leave the bits alone, and give every partition the same location.
    if (!gpus.empty() && gpus.back().pci_address == gpu.pci_address && gpus.back().partition >= gpu.partition) {
      gpu.partition = *gpus.back().partition + 1;
    }
    if (gpu.partition != 0U) split.insert(gpu.pci_address);
    gpus.push_back(std::move(gpu));
  }
  for (Gpu& gpu : gpus) {
    if (!split.contains(gpu.pci_address)) gpu.partition.reset();
    gpu.name = stable_name(gpu.pci_address, gpu.partition);
  }
  return gpus;
}

// A user's job that a device cgroup fences in counts the GPUs that it sees, as ROCm does. No pool applies to it.
void number_gpus(Inventory& inventory, bool sees_all, const Numbering& remembered, const HostPaths& paths) {
  const bool uses_record = !paths.dev.empty() && (sees_all || access(paths.node_records().c_str(), W_OK) == 0);
  Numbering recorded;
  try {
    if (uses_record) recorded = parse_numbering(read_file_if_present(numbering_path(paths), kMiB).value_or(""));
  } catch (const Error&) {
    // As with none.
  }
  Numbering present;
  present.reserve(inventory.gpus.size());
  for (const Gpu& gpu : inventory.gpus) present.push_back({gpu.pci_address, gpu.partition.value_or(0), gpu.simd_count});
  const Numbering& places = inventory.numbering =
      merge_numbering(recorded.empty() ? remembered : recorded, std::move(present), paths);
  inventory.renews_numbering = uses_record && sees_all && inventory.unsettled.empty() && places != recorded;
  unsigned index = 0;
  for (Gpu& gpu : inventory.gpus) {
    while (places[index].pci_address != gpu.pci_address || places[index].partition != gpu.partition.value_or(0)) {
      ++index;
    }
    gpu.index = index++;
  }
}

void withdraw_gpus_without_nodes(Inventory& inventory, const HostPaths& paths) {
  const bool check_dev = !paths.dev.empty() && !inventory.gpus.empty();
  const bool has_kfd = !check_dev || status_of(paths.kfd_node());
  const auto minors = check_dev ? numbered_entries(paths.dev + "/dri", "renderD") : std::vector<unsigned>();
  std::erase_if(inventory.gpus, [&](const Gpu& gpu) {
    std::string reason;
    if (gpu.render_minor == 0) {
      reason = "the driver gave it no render node; see the kernel log";
    } else if (!has_kfd) {
      reason = fmt::format("{}/kfd does not exist; check udev and the kernel log", paths.dev);
    } else if (check_dev && !std::ranges::binary_search(minors, gpu.render_minor)) {
      reason =
          fmt::format("{}/dri/renderD{} does not exist; check udev and the kernel log", paths.dev, gpu.render_minor);
    }
    if (!reason.empty()) inventory.unavailable.push_back({gpu.name, gpu.pci_address, gpu.index, reason});
    return !reason.empty();
  });
}

}  // namespace

Inventory read_inventory(const HostPaths& paths, Detail detail, std::chrono::milliseconds patience,
                         const Numbering& remembered) {
  Inventory inventory;
  const std::string folder = paths.kfd() + "/topology";
  inventory.has_driver = status_of(folder + "/nodes").has_value();
  if (!inventory.has_driver && errno != ENOENT) fail_errno("cannot read {}/nodes", folder);
  Topology topology = inventory.has_driver ? read_topology(folder, patience) : Topology();
  inventory.gpus = name_gpus(std::move(topology.gpus), paths);
  inventory.unavailable = std::move(topology.hidden);
  if (!topology.unsettled.empty() && !is_every_gpu_present(inventory.gpus, paths)) {
    inventory.unsettled = std::move(topology.unsettled);
  }
  number_gpus(inventory, inventory.unavailable.empty(), remembered, paths);
  if (detail != Detail::render_nodes) add_drm_names(inventory.gpus, paths);
  if (detail == Detail::full) add_memory_and_cards(inventory, topology.cpu_nodes, paths);
  if (detail == Detail::full || inventory.gpus.empty()) add_absent_cards(inventory, paths);
  if (!inventory.gpus.empty()) add_missing_gpus(inventory);
  withdraw_gpus_without_nodes(inventory, paths);
  return inventory;
}

void require_none_hidden(const Inventory& inventory) {
  for (const UnavailableGpu& absent : inventory.unavailable) {
    if (absent.pci_address.empty()) fail("cannot read {}: {}", absent.name, absent.reason);
  }
}

std::string why_no_gpus(const Inventory& inventory) {
  std::string reason =
      inventory.has_driver
          ? "the amdgpu driver offers no GPU for compute"
          : "the amdgpu driver is not loaded, or lacks KFD; run `modprobe amdgpu`, then `rocport doctor`";
  if (!inventory.unavailable.empty()) {
    reason += fmt::format(" ({}: {})", inventory.unavailable.front().name, inventory.unavailable.front().reason);
  }
  return reason;
}

std::string Card::mode() const {
  return compute_partition.empty() || memory_partition.empty() ? ""
                                                               : lower_case(compute_partition + "_" + memory_partition);
}

std::string uuid_of(const Gpu& gpu) {
  return gpu.unique_id == 0 ? "" : fmt::format("GPU-{:016x}", gpu.unique_id);
}

std::string stable_name(const std::string& pci_address, std::optional<unsigned> partition) {
  std::string name;
  name.reserve(pci_address.size() + 8);
  name.append("pci-").append(pci_address);
  std::ranges::replace(name, ':', '-');
  if (partition) name.append("-p").append(std::to_string(*partition));
  return name;
}

}  // namespace rocport::core
