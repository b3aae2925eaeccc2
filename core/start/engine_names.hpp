#pragma once

#include <string>
#include <string_view>

#include "core/grant/container.hpp"

namespace rocport::inline core {

// What the engine calls the container and its image. Whatever cannot be learnt is empty, and is never an error. No file
// is opened under an engine that keeps none.
EngineNames read_engine_names(const Container& container, std::string_view id, const std::string& bundle);

}  // namespace rocport::core
