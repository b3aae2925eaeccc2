#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/host/numbering.hpp"
#include "core/host/paths.hpp"

namespace rocport::inline core {

constexpr unsigned kDrmMajor = 226;
constexpr std::size_t kMostGpus = 1024;

// One physical GPU: what holds for all its partitions.
struct Card {
  std::string pci_address;
  // Those that cannot be offered too.
  unsigned partitions = 1;
  std::optional<std::uint64_t> gtt_bytes;
  // An APU: it computes in system memory.
  bool unified_memory = false;
  std::optional<unsigned> numa_node;
  // As "CPX" and "NPS4"; empty where the card cannot be split.
  std::string compute_partition;
  std::string memory_partition;
  // From the board's FRU chip, so often empty.
  std::string product_name;
  // For labels, metrics and bills. It is the product's name, unless a NodeMonitor was given a way to find another.
  std::string model;
  // Set by a NodeMonitor while `rocport partition` is at work on it.
  bool changing = false;

  // As "cpx_nps4", or empty.
  std::string mode() const;
};

// A whole GPU, or one partition of a split one: one KFD node, one render node.
struct Gpu {
  // Its place in the Numbering, so there can be gaps.
  unsigned index = 0;
  // Survives reboots: "pci-0000-3d-00.0", with "-p0", "-p1", … when the GPU is split.
  std::string name;
  std::string pci_address;
  std::optional<unsigned> partition;
  unsigned kfd_node = 0;
  unsigned render_minor = 0;
  unsigned device_id = 0;
  // 0 where the GPU has none. Partitions may share their GPU's.
  std::uint64_t unique_id = 0;
  // GPUs on one XGMI fabric share it; 0 for none.
  std::uint64_t hive_id = 0;
  // As "gfx90a"; empty on old kernels.
  std::string gfx_target;
  unsigned simd_count = 0;
  std::optional<unsigned> cu_count;
  unsigned xcc_count = 1;

  // From Detail::cards on.
  std::optional<unsigned> card_minor;
  // What the kubelet calls it: the PCI address, or for later partitions their platform device ("amdgpu_xcp_30").
  std::string plugin_id;

  // With Detail::full.
  // KFD's key in per-process files. It changes with the kernel and the partition mode.
  std::optional<unsigned> kfd_gpu_id;
  // What KFD reports. On an APU that is usually the GTT limit, not the firmware's carve-out.
  std::optional<std::uint64_t> vram_bytes;
  // Null with less detail.
  std::shared_ptr<const Card> card;
};

// An AMD GPU or partition that containers cannot have.
struct UnavailableGpu {
  std::string name;
  std::string pci_address;
  std::optional<unsigned> index;
  std::string reason;
  // Bound to vfio-pci.
  bool passed_through = false;
};

struct Inventory {
  std::vector<Gpu> gpus;
  std::vector<UnavailableGpu> unavailable;
  // Whether KFD's topology exists at all.
  bool has_driver = false;
  // Why a GPU may be missing, and so the indices wrong, because the driver was at work. Empty if there is no doubt.
  std::string unsettled;
  // With Detail::full: the RAM that KFD's CPU nodes report, 0 if they do not.
  std::uint64_t system_memory_bytes = 0;
  Numbering numbering;
  // The record differs from it, and this view is sure enough to replace that.
  bool renews_numbering = false;
};

constexpr std::chrono::milliseconds kUsualPatience{100};

// Container start reads as little as it can.
enum class Detail { render_nodes, cards, full };

// Reads sysfs and lists /dev/dri; opens no device and wakes no GPU. No driver gives an empty inventory;
// a topology that exists and cannot be read is an error that names the file. One that the driver is rebuilding is
// read again for as long as `patience`. `remembered` stands in for the host's numbering where that has no record.
Inventory read_inventory(const HostPaths& paths, Detail detail = Detail::full,
                         std::chrono::milliseconds patience = kUsualPatience, const Numbering& remembered = {});

// Fails if a device cgroup hides a KFD node from us. It has no address, so the indices of the others would be wrong.
void require_none_hidden(const Inventory& inventory);

// Why `inventory.gpus` is empty, with the remedy.
std::string why_no_gpus(const Inventory& inventory);

// ROCr's spelling, "GPU-" and 16 hex digits; empty without a unique id.
std::string uuid_of(const Gpu& gpu);

std::string stable_name(const std::string& pci_address, std::optional<unsigned> partition);

}  // namespace rocport::core
