#pragma once

#include <string>
#include <string_view>

#include "core/grant/container.hpp"

// Podman's spec names neither the container nor its image, but the list of containers in its storage does.
namespace rocport::inline core {

// Empty under any other engine, and if the list cannot be read.
EngineNames read_podman_names(std::string_view id, const std::string& bundle);

}  // namespace rocport::core
