#include "cli/vfio/users.hpp"

#include <sys/sysmacros.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/holdings/holdings.hpp"
#include "core/host/kfd_processes.hpp"
#include "core/host/kfd_properties.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

std::vector<std::string> descriptors_in(const std::string& folder) {
  try {
    return list_directory(folder);
  } catch (const Error& error) {
    // The process has ended, or is closed even to root.
    if (error.code() == ESRCH || error.code() == EACCES) return {};
    throw;
  }
}

// By number, since a container's nodes are files of its own.
std::map<dev_t, std::set<pid_t>> open_character_devices(const HostPaths& paths) {
  std::map<dev_t, std::set<pid_t>> openers;
  for (const std::string& name : list_directory(paths.proc)) {
    const auto pid = parse_number<pid_t>(name);
    if (!pid) continue;
    const std::string folder = fmt::format("{}/{}/fd/", paths.proc, name);
    for (const std::string& descriptor : descriptors_in(folder)) {
      struct statx status {};
      // Without DONT_SYNC, a file on a dead network mount would hang us.
      if (statx(AT_FDCWD, (folder + descriptor).c_str(), AT_STATX_DONT_SYNC, STATX_TYPE, &status) == 0 &&
          S_ISCHR(status.stx_mode)) {
        openers[makedev(status.stx_rdev_major, status.stx_rdev_minor)].insert(*pid);
      }
    }
  }
  return openers;
}

// DRM, sound, USB and VFIO device nodes lie below their function in sysfs. Partitions and VFIO groups lie elsewhere.
std::vector<std::string> sysfs_homes(const PciCard& card, const std::vector<Gpu>& gpus, const HostPaths& paths) {
  std::vector<std::string> homes;
  const auto add = [&](const std::string& path) {
    if (const auto real = real_path(path)) homes.push_back(*real);
  };
  for (const PciFunction& function : card.functions) {
    add(paths.pci_device(function.address));
    if (!function.iommu_group.empty()) add(paths.sys + "/devices/virtual/vfio/" + function.iommu_group);
  }
  for (const Gpu& gpu : gpus) add(fmt::format("{}/dev/char/{}:{}/device", paths.sys, kDrmMajor, gpu.render_minor));
  return homes;
}

std::set<pid_t> processes_on(const PciCard& card, const std::vector<Gpu>& gpus, const HostPaths& paths) {
  std::set<pid_t> pids;
  for (const VramUse& use : read_vram_use(paths)) {
    if (std::ranges::count(gpus, std::optional(use.kfd_gpu_id), &Gpu::kfd_gpu_id) != 0) pids.insert(use.pid);
  }
  const std::vector<std::string> homes = sysfs_homes(card, gpus, paths);
  for (auto& [device, openers] : open_character_devices(paths)) {
    const auto place = real_path(fmt::format("{}/dev/char/{}:{}", paths.sys, major(device), minor(device)));
    if (place && std::ranges::any_of(homes, [&](const std::string& home) { return is_within(*place, home); })) {
      pids.merge(openers);
    }
  }
  return pids;
}

std::string describe_process(pid_t pid, const HostPaths& paths) {
  const auto name = read_attribute(fmt::format("{}/{}/comm", paths.proc, pid));
  return fmt::format("{} (pid {})", printable(name.value_or("a process")), pid);
}

}  // namespace

std::vector<std::string> users_of(const PciCard& card, const Inventory& inventory, const HostPaths& paths) {
  std::vector<Gpu> gpus;
  std::ranges::copy_if(inventory.gpus, std::back_inserter(gpus),
                       [&](const Gpu& gpu) { return card.has(gpu.pci_address); });
  std::vector<std::string> users;
  for (const Holding& holding : live_holdings(paths)) {
    if (std::ranges::any_of(gpus, [&](const Gpu& gpu) { return holding.holds(gpu.name); })) {
      const std::string& name = holding.holder.name;
      users.push_back(describe_holder(holding) + (name.empty() ? "" : " named " + quote(name)));
    }
  }
  for (const pid_t pid : processes_on(card, gpus, paths)) users.push_back(describe_process(pid, paths));
  return users;
}

std::vector<std::string> users_of_kfd(const HostPaths& paths) {
  std::vector<std::string> users;
  for (const unsigned pid : numbered_entries(paths.kfd() + "/proc")) {
    // KFD lists a process for a moment after its end.
    if (!status_of(fmt::format("{}/{}", paths.proc, pid))) continue;
    users.push_back(describe_process(static_cast<pid_t>(pid), paths));
  }
  return users;
}

}  // namespace rocport::cli
