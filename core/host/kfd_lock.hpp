#pragma once

#include <chrono>
#include <string_view>

#include "core/host/paths.hpp"

// KFD has one lock for all its GPUs. Unbinding a GPU from amdgpu takes it, and most kernels never give it back.
// Sysfs looks as before, so only an open of /dev/kfd tells.
namespace rocport::inline core {

constexpr std::string_view kKfdLockedCause =
    "the driver has locked /dev/kfd, so ROCm starts on no GPU of this host; that happens when a GPU is unbound from "
    "amdgpu, and for as long as one is being reset";
constexpr std::string_view kKfdLockedRemedy =
    "reboot, or stop all that uses the GPUs and run `modprobe -r amdgpu && modprobe amdgpu`; "
    "`rocport vfio bind --persist` hands a GPU to virtual machines at boot, which locks nothing";

// Whether each open of /dev/kfd for `patience` is refused with EINVAL, or with the EAGAIN of older kernels. Any other
// outcome, a hang too, is false. Ask only where KFD has a GPU: with none, newer kernels refuse in the same way.
bool kfd_is_locked(const HostPaths& paths, std::chrono::milliseconds patience = std::chrono::seconds(3));

}  // namespace rocport::core
