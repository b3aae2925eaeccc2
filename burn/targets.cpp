#include "burn/targets.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/sys/text.hpp"

namespace rocport::burn {
namespace {

// Mesa, or a second entry for ROCm's runtime, shows the same cards again.
std::vector<Target> distinct_devices(const std::vector<Device>& devices, bool with_processors) {
  const auto is_amd_gpu = [](const Device& device) { return device.is_gpu && device.is_amds; };
  auto best = std::ranges::find_if(devices, [&](const Device& each) { return is_amd_gpu(each) && each.is_on_rocm; });
  if (best == devices.end()) best = std::ranges::find_if(devices, is_amd_gpu);
  std::vector<Target> targets;
  for (const Device& device : devices) {
    if (is_amd_gpu(device) ? device.platform == best->platform : device.is_gpu || with_processors) {
      targets.emplace_back(Target{device, device.location}).device.uses_system_memory |= !device.is_gpu;
    }
  }
  return targets;
}

// Cards in different PCI domains can have one location. Their order tells them apart, unless one is missing.
Target* target_for(const GrantedGpu& gpu, const std::vector<GrantedGpu>& granted, std::vector<Target>& targets) {
  if (gpu.address.empty()) return nullptr;
  const std::string location = gpu.address.substr(gpu.address.find(':') + 1);
  const auto is_there = [&](const Target& target) { return target.device.location == location; };
  if (std::ranges::count_if(targets, is_there) !=
      std::ranges::count_if(granted, [&](const GrantedGpu& other) { return other.address.ends_with(location); })) {
    return nullptr;
  }
  return &*std::ranges::find_if(targets, [&](const Target& each) { return is_there(each) && each.node.empty(); });
}

std::string likely_cause(const Listing& listing, const Surroundings& surroundings) {
  const std::string& node = surroundings.refused_node;
  constexpr const char* ask =
      "ask for one with AMD_VISIBLE_DEVICES or amd.com/gpu, or on the host run `rocport doctor`";
  if (surroundings.refusal == ENOENT && surroundings.granted.empty()) {
    return fmt::format("there is no {}, so no GPU was granted or the amdgpu driver is not loaded; {}", node, ask);
  }
  if (surroundings.refusal == EACCES) {
    return fmt::format("this user may not open {}; start the container through rocport, or join the node's group",
                       node);
  }
  if (surroundings.refusal == EPERM) return fmt::format("the device cgroup denies {}; {}", node, ask);
  if (surroundings.refusal != 0) return fmt::format("cannot open {}: {}", node, std::strerror(surroundings.refusal));
  if (surroundings.granted.empty()) return fmt::format("the driver offers this process no GPU; {}", ask);
  if (!surroundings.filters.empty()) {
    return fmt::format("{} may hide GPUs; unset that, and grant only the GPUs that you want to test",
                       join(surroundings.filters, " or "));
  }
  if (!listing.why_no_rocm.empty()) return listing.why_no_rocm;
  return "this ROCm may not support the GPU, or the GPU has failed; see `rocminfo`, and `rocport doctor` on the host";
}

}  // namespace

Targets choose_targets(const Listing& listing, const Surroundings& surroundings, bool with_processors) {
  Targets targets{distinct_devices(listing.devices, with_processors)};
  std::vector<std::string> unmatched;
  for (const GrantedGpu& gpu : surroundings.granted) {
    if (Target* const target = target_for(gpu, surroundings.granted, targets.chosen)) {
      target->address = gpu.address;
      target->node = gpu.node;
      // ROCm's own flag misses APUs in some releases.
      target->device.uses_system_memory |= gpu.own_bytes && *gpu.own_bytes < target->device.memory_bytes;
    } else {
      unmatched.push_back(gpu.address.empty() ? gpu.node : fmt::format("{} ({})", gpu.node, gpu.address));
    }
  }

  const std::size_t granted = surroundings.granted.size();
  const std::size_t shown = std::ranges::count_if(
      targets.chosen, [](const Target& target) { return target.device.is_gpu && target.device.is_amds; });
  if (shown < granted) {
    targets.shortfall = fmt::format("OpenCL shows {} of the {} granted, and {} {}: {}", shown,
                                    granted == 1 ? "1 GPU that is" : fmt::format("{} GPUs that are", granted),
                                    unmatched.size() == granted - shown ? "not" : "not all of", first_few(unmatched),
                                    likely_cause(listing, surroundings));
  } else if (targets.chosen.empty()) {
    targets.shortfall = "found no GPU: " + likely_cause(listing, surroundings);
    if (with_processors) targets.shortfall += ". OpenCL shows no processor either; that needs a runtime such as PoCL";
    if (!listing.devices.empty()) targets.shortfall += ". OpenCL shows a processor, which only --cpu loads";
  }
  return targets;
}

}  // namespace rocport::burn
