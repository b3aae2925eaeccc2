#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// What the container or the host says about this process's GPUs and memory, with no help from OpenCL.
namespace rocport::burn {

constexpr const char* kReportFile = "/dev/rocport/report";

struct GrantedGpu {
  // As /dev/dri/renderD128.
  std::string node;
  // As 0000:3d:00.0. Empty if only rocport's report names the GPU.
  std::string address;
  // The memory that is the card's own. An APU's compute memory can be larger, and is then the system's.
  std::optional<std::uint64_t> own_bytes;
};

struct Surroundings {
  // In the driver's order, which is also ROCm's.
  std::vector<GrantedGpu> granted;
  // The first of /dev/kfd and the granted nodes that this process may not open, and the errno for it.
  std::string refused_node;
  int refusal = 0;
  // Variables that are set and that make ROCm hide GPUs, as NAME=VALUE.
  std::vector<std::string> filters;
  // The text of kReportFile.
  std::string report;
  std::optional<std::uint64_t> share_bytes;
  // How many time slices a GPU has; the most, if they differ.
  unsigned replicas = 1;
  // What the system can spare, within the limits of this process's cgroups.
  std::uint64_t spare_system_bytes = 0;
};

// Files are looked for below `root`.
Surroundings read_surroundings(const std::string& root = "");

}  // namespace rocport::burn
