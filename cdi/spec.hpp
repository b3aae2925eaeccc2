#pragma once

#include <string>
#include <string_view>

#include "cdi/terms.hpp"
#include "core/host/inventory.hpp"

namespace rocport::cdi {

// The first version that allows a name to start with a digit, and the last that Podman 4.3 and containerd 1.7.0 read.
constexpr std::string_view kCdiVersion = "0.5.0";
constexpr std::string_view kCdiKind = "amd.com/gpu";
// Engines rank /var/run/cdi above /etc/cdi, and a reboot, which can renumber nodes, empties it.
constexpr std::string_view kDefaultCdiSpec = "/var/run/cdi/rocport.json";

// "amd.com/gpu=pci-0000-3d-00.0": the name to hand to an engine.
std::string qualified_cdi_name(std::string_view device);

// The text of the spec: each index, stable name and unique id, and "all" for those that are offered. With card_nodes
// set, it needs Detail::cards. While the driver is at work an index could name the wrong GPU, and an id only part of
// one, so there are neither. A spec must name a device, so no GPU is an error.
std::string cdi_spec_text(const Inventory& inventory, const SpecTerms& terms);

}  // namespace rocport::cdi
