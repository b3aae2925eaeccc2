#include "core/host/gpu_details.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/host/kfd_properties.hpp"
#include "core/host/pci.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Which device each render node belongs to, and that device's card node.
struct DrmNodes {
  std::map<unsigned, std::string> owner_of_render;
  std::map<std::string, unsigned> card_of_owner;

  void add(const std::string& owner, std::string_view node) {
    if (const auto minor = number_after("renderD", node)) owner_of_render[*minor] = owner;
    if (const auto minor = number_after("card", node)) card_of_owner[owner] = *minor;
  }
};

DrmNodes read_drm_nodes(const std::vector<Gpu>& gpus, const HostPaths& paths) {
  DrmNodes nodes;
  for (const Gpu& gpu : gpus) {
    if (gpu.partition.value_or(0) != 0) continue;
    for (const auto& node : list_directory(paths.pci_device(gpu.pci_address) + "/drm")) {
      nodes.add(gpu.pci_address, node);
    }
  }
  if (std::ranges::any_of(gpus, [](const Gpu& gpu) { return gpu.partition.has_value(); })) {
    // Drivers spell these amdgpu_xcp_N or amdgpu_xcp.N, and N says nothing about the parent.
    for (const std::string& owner : list_directory(paths.sys + "/devices/platform")) {
      if (!owner.starts_with("amdgpu_xcp")) continue;
      const std::string folder = fmt::format("{}/devices/platform/{}/drm", paths.sys, owner);
      for (const std::string& node : list_directory(folder)) nodes.add(owner, node);
    }
  }
  if (std::ranges::all_of(gpus, [&](const Gpu& gpu) { return nodes.owner_of_render.contains(gpu.render_minor); })) {
    return nodes;
  }
  for (const std::string& node : list_directory(paths.sys + "/class/drm")) {
    if (const auto link = read_link(fmt::format("{}/class/drm/{}/device", paths.sys, node))) {
      nodes.add(base_name(*link), node);
    }
  }
  return nodes;
}

std::optional<std::uint64_t> bank_bytes(const std::string& node_folder, std::uint64_t first_type,
                                        std::uint64_t last_type) {
  std::optional<std::uint64_t> total;
  for (const unsigned bank : numbered_entries(node_folder + "/mem_banks")) {
    const std::string properties =
        read_attribute(fmt::format("{}/mem_banks/{}/properties", node_folder, bank)).value_or("");
    const auto type = kfd_property(properties, "heap_type");
    const auto size = kfd_property(properties, "size_in_bytes");
    if (type && size && *type >= first_type && *type <= last_type) total = total.value_or(0) + *size;
  }
  return total;
}

// KFD numbers its CPU nodes first, one for each NUMA node.
std::optional<unsigned> closest_cpu(const std::string& node_folder, const std::vector<unsigned>& cpu_nodes) {
  for (const unsigned link : numbered_entries(node_folder + "/io_links")) {
    const auto properties = read_attribute(fmt::format("{}/io_links/{}/properties", node_folder, link));
    const auto to = kfd_property(properties.value_or(""), "node_to");
    if (to && std::ranges::binary_search(cpu_nodes, *to)) return *to;
  }
  return std::nullopt;
}

bool is_apu(const Gpu& gpu, std::optional<std::uint64_t> gtt_bytes, std::optional<std::uint64_t> carve_out) {
  constexpr std::array<std::string_view, 12> targets = {"gfx902",  "gfx909",  "gfx90c",  "gfx1033",
                                                        "gfx1035", "gfx1036", "gfx1037", "gfx1103",
                                                        "gfx1150", "gfx1151", "gfx1152", "gfx1153"};
  constexpr unsigned mi300a = 0x74a0;
  const bool bank_is_gtt = gpu.vram_bytes && gpu.vram_bytes == gtt_bytes && carve_out && carve_out < gpu.vram_bytes;
  return bank_is_gtt || gpu.device_id == mi300a || std::ranges::count(targets, gpu.gfx_target) != 0;
}

Card read_card(const Gpu& first, const std::string& node_folder, const std::vector<unsigned>& cpu_nodes,
               const HostPaths& paths) {
  const auto attribute = [&](const char* file) { return read_attribute(paths.pci_device(first.pci_address) + file); };
  const auto mode = [&](const char* file) {
    const std::string text = attribute(file).value_or("");
    return text == "UNKNOWN" ? "" : text;
  };
  Card card{.pci_address = first.pci_address,
            .gtt_bytes = parse_number(attribute("/mem_info_gtt_total").value_or("")),
            .compute_partition = mode("/current_compute_partition"),
            .memory_partition = mode("/current_memory_partition"),
            .product_name = attribute("/product_name").value_or("")};
  card.model = card.product_name;
  card.unified_memory = is_apu(first, card.gtt_bytes, parse_number(attribute("/mem_info_vram_total").value_or("")));
  // The file says -1 on hosts with no NUMA, which is no node.
  const auto numa = attribute("/numa_node");
  card.numa_node = numa ? parse_number<unsigned>(*numa) : closest_cpu(node_folder, cpu_nodes);
  return card;
}

std::string why_no_kfd_node(const PciDevice& card, bool has_kfd) {
  if (card.driver == "vfio-pci") return "passed through to virtual machines; `rocport vfio unbind` takes it back";
  if (card.driver.empty()) return "no driver is bound, so it has no KFD node; run `modprobe amdgpu`";
  if (card.driver != "amdgpu") return fmt::format("bound to {}, which gives it no KFD node", printable(card.driver));
  if (!has_kfd) return "amdgpu drives it, but there is no KFD topology, so it can draw and not compute";
  return "amdgpu gave it no KFD node: the chip is too old, or its slot lacks PCIe atomics; see the kernel log";
}

// A card should have as many partitions as any other of its model in its mode, and as it has had.
void count_partitions(Inventory& inventory, const std::map<std::string, std::shared_ptr<Card>>& cards) {
  const auto model = [](const Gpu& gpu) {
    return std::tuple(gpu.device_id, gpu.card->compute_partition, gpu.xcc_count);
  };
  std::map<decltype(model(Gpu())), unsigned> expected;
  std::set<std::string> named;
  for (const Gpu& gpu : inventory.gpus) {
    named.insert(gpu.name);
    if (gpu.partition) expected[model(gpu)] = std::max(expected[model(gpu)], *gpu.partition + 1);
  }
  for (const Gpu& gpu : inventory.gpus) {
    Card& card = *cards.at(gpu.pci_address);
    if (!gpu.partition || card.partitions != 1) continue;
    card.partitions = std::max<unsigned>(expected[model(gpu)],
                                         std::ranges::count(inventory.numbering, gpu.pci_address, &Place::pci_address));
    for (unsigned partition = 0; partition < expected[model(gpu)]; ++partition) {
      const std::string name = stable_name(gpu.pci_address, partition);
      if (named.contains(name)) continue;
      inventory.unavailable.push_back(
          {name, gpu.pci_address, std::nullopt,
           "this partition has no KFD node; the driver skips one when render minors run out"});
    }
  }
}

}  // namespace

void add_drm_names(std::vector<Gpu>& gpus, const HostPaths& paths) {
  const DrmNodes nodes = read_drm_nodes(gpus, paths);
  for (Gpu& gpu : gpus) {
    const bool first = gpu.partition.value_or(0) == 0;
    gpu.plugin_id = first ? gpu.pci_address : gpu.name;
    const auto owner = nodes.owner_of_render.find(gpu.render_minor);
    if (owner == nodes.owner_of_render.end()) continue;
    if (!first && owner->second.starts_with("amdgpu_xcp")) gpu.plugin_id = owner->second;
    const auto card = nodes.card_of_owner.find(owner->second);
    if (card != nodes.card_of_owner.end()) gpu.card_minor = card->second;
  }
}

void add_memory_and_cards(Inventory& inventory, const std::vector<unsigned>& cpu_nodes, const HostPaths& paths) {
  const auto folder_of = [&](unsigned node) { return fmt::format("{}/topology/nodes/{}", paths.kfd(), node); };
  // Heap type 0 is system memory; 1 and 2 are VRAM behind a large and a small BAR.
  for (const unsigned node : cpu_nodes) inventory.system_memory_bytes += bank_bytes(folder_of(node), 0, 0).value_or(0);
  std::map<std::string, std::shared_ptr<Card>> cards;
  for (Gpu& gpu : inventory.gpus) {
    const std::string folder = folder_of(gpu.kfd_node);
    gpu.kfd_gpu_id = parse_number<unsigned>(read_attribute(folder + "/gpu_id").value_or(""));
    gpu.vram_bytes = bank_bytes(folder, 1, 2);
    std::shared_ptr<Card>& card = cards[gpu.pci_address];
    if (!card) card = std::make_shared<Card>(read_card(gpu, folder, cpu_nodes, paths));
    gpu.card = card;
  }
  count_partitions(inventory, cards);
}

void add_missing_gpus(Inventory& inventory) {
  for (unsigned index = 0; index < inventory.numbering.size(); ++index) {
    if (std::ranges::binary_search(inventory.gpus, index, {}, &Gpu::index)) continue;
    const Place& place = inventory.numbering[index];
    const bool is_split = std::ranges::count(inventory.numbering, place.pci_address, &Place::pci_address) > 1;
    const std::string name = stable_name(place.pci_address, is_split ? std::optional(place.partition) : std::nullopt);
    auto absent = std::ranges::find(inventory.unavailable, name, &UnavailableGpu::name);
    if (absent == inventory.unavailable.end()) {
      absent = inventory.unavailable.insert(
          absent, {name, place.pci_address, {}, "it has no KFD node any more; see the kernel log"});
    }
    absent->index = index;
  }
}

void add_absent_cards(Inventory& inventory, const HostPaths& paths) {
  for (const PciDevice& card : read_pci_gpus(paths)) {
    if (card.vendor != kAmdVendor || std::ranges::count(inventory.gpus, card.address, &Gpu::pci_address) != 0) continue;
    inventory.unavailable.push_back({stable_name(card.address, std::nullopt), card.address, std::nullopt,
                                     why_no_kfd_node(card, inventory.has_driver), card.driver == "vfio-pci"});
  }
}

}  // namespace rocport::core
