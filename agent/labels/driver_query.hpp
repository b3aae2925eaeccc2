#pragma once

#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"

namespace rocport::agent {

struct Firmware {
  // As "MEC".
  std::string_view block;
  unsigned version = 0;
  unsigned feature = 0;
};

// What only the driver can tell.
struct DriverAnswers {
  // Empty for a family that is newer than this program.
  std::string_view family;
  std::vector<Firmware> firmware;
};

// Opens the render node for a moment, which wakes the GPU.
DriverAnswers query_driver(const HostPaths& paths, const Gpu& gpu);

}  // namespace rocport::agent
