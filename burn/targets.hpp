#pragma once

#include <string>
#include <vector>

#include "burn/device.hpp"
#include "burn/surroundings.hpp"

// Which devices are loaded, and which GPUs should have been.
namespace rocport::burn {

struct Target {
  Device device;
  // As far as they are known.
  std::string address;
  std::string node;
};

struct Targets {
  std::vector<Target> chosen;
  // Set if a granted GPU is not among them, or if there are none. It gives the likely cause.
  std::string shortfall;
};

Targets choose_targets(const Listing& listing, const Surroundings& surroundings, bool with_processors);

}  // namespace rocport::burn
