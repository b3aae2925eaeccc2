#pragma once

#include <string>
#include <string_view>

#include "core/host/inventory.hpp"

// What a GPU is called. Nothing here opens a device.
namespace rocport::agent {

// For a board that does not tell its name: node::name_model(), with the database that udev has compiled.
std::string find_model(const HostPaths& paths, const Gpu& gpu);

// The driver's family, as "AI" or "GC_11_0_0", where the gfx target tells it; else empty.
std::string_view family_of_target(std::string_view gfx_target);

}  // namespace rocport::agent
