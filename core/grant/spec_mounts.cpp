#include "core/grant/spec_mounts.hpp"

#include "core/sys/files.hpp"

namespace rocport::inline core {

const SpecMount* mount_over(const std::vector<SpecMount>& mounts, std::string_view path) {
  const SpecMount* cover = nullptr;
  for (const SpecMount& mount : mounts) {
    if (!is_within(mount.destination, "/dev") || !is_within(path, mount.destination)) continue;
    cover = mount.destination == "/dev" && mount.is_tmpfs ? nullptr : &mount;
  }
  return cover;
}

}  // namespace rocport::core
