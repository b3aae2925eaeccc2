#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/grant/node_plan.hpp"
#include "hook/rocm/choice.hpp"

namespace rocport::hook {

// A trouble is an error's text, and empty if there was none.
struct ImageFindings {
  std::vector<ImageGroup> groups;
  std::string group_trouble;
  RocmPlan rocm;
  std::string rocm_trouble;
  std::vector<TreeScan> fresh_scans;

  static auto fields(auto& self) {
    return std::tie(self.groups, self.group_trouble, self.rocm, self.rocm_trouble, self.fresh_scans);
  }
};

// All reading of the image and of the host's trees is done in a child, in Phase::image_reader. So a flaw in a parser
// meets no power, and a hung mount costs a few seconds. Without `terms` no ROCm is looked for.
ImageFindings read_image(const Image& image, const Container& container, const Grant& grant,
                         std::optional<RocmSearchTerms> terms, const HostPaths& paths);

}  // namespace rocport::hook
