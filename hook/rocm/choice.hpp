#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "core/sys/child.hpp"
#include "hook/rocm/plan.hpp"

namespace rocport::hook {

// How long a place may be silent.
constexpr std::chrono::seconds kPatience(5);

std::string describe_hung(const std::vector<std::string>& places);

struct RocmSearchTerms {
  RocmRequest request;
  std::vector<std::string> prefixes;
  bool is_build_step = false;
  // The places that earlier attempts hung in.
  std::vector<std::string> hung;
};

// Looks at the image and then at the host's trees, and plans the first that fits. The plan has no tree where there is
// plainly nothing to do; whatever stands in the way is an error. A tree is not touched until it is needed. It writes
// nothing: scans that the store lacks go into `fresh`.
RocmPlan choose_rocm(const RocmSearchTerms& terms, const Container& container, const Image& image,
                     const HostPaths& paths, const Progress& progress, std::vector<TreeScan>& fresh);

}  // namespace rocport::hook
