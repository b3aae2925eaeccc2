#include "core/host/kfd_processes.hpp"

#include <fmt/core.h>

#include "core/host/kfd_properties.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

std::vector<VramUse> read_vram_use(const HostPaths& paths) {
  std::vector<VramUse> uses;
  const std::string processes = paths.kfd() + "/proc";
  for (const unsigned pid : numbered_entries(processes)) {
    const Fd folder = try_open(fmt::format("{}/{}", processes, pid), O_PATH | O_DIRECTORY);
    if (!folder) continue;
    for (const std::string& file : list_directory(".", folder.get())) {
      const auto gpu_id = number_after("vram_", file);
      if (!gpu_id) continue;
      const std::uint64_t bytes = parse_number(read_attribute(file, folder.get()).value_or("")).value_or(0);
      if (bytes != 0) uses.push_back({static_cast<pid_t>(pid), *gpu_id, bytes});
    }
  }
  return uses;
}

VramUse largest_use(const Gpu& gpu, const std::vector<VramUse>& uses) {
  VramUse largest;
  for (const VramUse& use : uses) {
    if (use.kfd_gpu_id == gpu.kfd_gpu_id && !use.has_wrapped() && use.bytes > largest.bytes) largest = use;
  }
  return largest;
}

}  // namespace rocport::core
