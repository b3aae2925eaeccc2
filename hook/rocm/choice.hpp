#pragma once

#include "hook/rocm/plan.hpp"

namespace rocport::hook {

// Looks at the image and then at the host's trees, and plans the first that fits. The plan has no tree where there is
// plainly nothing to do; whatever stands in the way is an error. All the looking is done in a child, so that a hung
// mount costs a few seconds, and a tree is not touched until it is needed.
RocmPlan choose_rocm(const ContainerOptions& options, const Container& container, const Image& image,
                     const HostPaths& paths, const Settings& settings);

}  // namespace rocport::hook
