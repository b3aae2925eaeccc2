#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/holdings/assignment.hpp"
#include "core/host/inventory.hpp"

// GPUs that the device plugin shares. The kubelet counts devices, so each GiB or time slice has an id of its own.
namespace rocport::kube {

struct ShareId {
  // Gpu::name. It points into the text that was parsed.
  std::string_view gpu_name;
  // From 0.
  unsigned unit = 0;
};

// "pci-0000-3d-00.0_gib7". The kubelet keeps these in its checkpoint, so the format must not change.
std::string share_id(const Gpu& gpu, unsigned unit);

// Nothing for any text that share_id() does not write, such as a whole GPU's Gpu::plugin_id.
std::optional<ShareId> parse_share_id(std::string_view id);

struct SliceId {
  // As in ShareId.
  std::string_view gpu_name;
  // From 0.
  unsigned slice = 0;
  unsigned replicas = 0;
};

// "pci-0000-3d-00.0_slice0of4". It tells the size of the slice that a pod was given, whatever the settings say later.
std::string slice_id(const Gpu& gpu, unsigned slice, unsigned replicas);

// Nothing for any text that slice_id() does not write.
std::optional<SliceId> parse_slice_id(std::string_view id);

// An id of any of the three kinds. Its views point into the text that was parsed.
struct DeviceId {
  std::string_view text;
  // Empty for a whole GPU, whose id is its Gpu::plugin_id.
  std::string_view gpu_name;
  // What this one id stands for: a GiB, a time slice, or the GPU.
  Portion portion;

  bool is_of(const Gpu& gpu) const { return portion.is_whole() ? text == gpu.plugin_id : gpu_name == gpu.name; }
};

DeviceId parse_device_id(std::string_view id);

}  // namespace rocport::kube
