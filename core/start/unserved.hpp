#pragma once

#include <string_view>
#include <vector>

// Runtimes, and uses of one, under which rocport cannot give a container a GPU.
namespace rocport::inline core {

constexpr std::string_view kNoRestore =
    "rocport cannot give a GPU or ROCm to a container that is restored from a checkpoint; start it anew";

// The cause and the remedy, or "" for a runtime that may be served. `command` starts with the runtime's own name.
std::string_view why_unserved(const std::vector<std::string_view>& command);

}  // namespace rocport::core
