#pragma once

#include <string>
#include <string_view>

#include "core/host/inventory.hpp"

// What a GPU is called. Nothing here opens a device.
namespace rocport::agent {

// For a board that does not tell its name: libdrm's, else the hardware database's, else the PCI id as "1002:74b5".
std::string find_model(const HostPaths& paths, const Gpu& gpu);

// The driver's family, as "AI" or "GC_11_0_0", where the gfx target tells it; else empty.
std::string_view family_of_target(std::string_view gfx_target);

}  // namespace rocport::agent
