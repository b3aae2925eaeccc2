#pragma once

#include "core/grant/edits.hpp"
#include "core/sys/fd.hpp"

namespace rocport::hook {

// cgroup v2: puts "these nodes may be read and written" before each device program on the cgroup. All programs must
// agree, so adding one would grant nothing; each is swapped in one step, and none is ever detached.
void extend_device_filters(const Fd& cgroup, const std::vector<DeviceNode>& nodes);

}  // namespace rocport::hook
