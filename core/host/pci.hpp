#pragma once

#include <string>
#include <vector>

#include "core/host/paths.hpp"

namespace rocport::inline core {

constexpr unsigned kAmdVendor = 0x1002;

struct PciDevice {
  std::string address;
  unsigned vendor = 0;
  unsigned device = 0;
  // Base class, subclass and interface, as 0x030000.
  unsigned device_class = 0;
  // Empty when no driver is bound.
  std::string driver;
};

// Fields that cannot be read stay 0 or empty.
PciDevice read_pci_device(const HostPaths& paths, const std::string& address);

// Display controllers and accelerators (Instinct MI300 is class 0x12) of every vendor.
std::vector<PciDevice> read_pci_gpus(const HostPaths& paths);

}  // namespace rocport::core
