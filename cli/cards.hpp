#pragma once

#include <set>
#include <string>
#include <string_view>

#include "core/host/inventory.hpp"

// What the commands that work on whole cards share.
namespace rocport::cli {

// The addresses of the cards that have a GPU which the selector means. It must mean some.
std::set<std::string> cards_meant_by(std::string_view selector, const Inventory& inventory);

// After a change to the GPUs. That has been made, so trouble here is logged and is no failure of the command. A host
// with no spec gets one only with `even_if_missing`, which is for a spec that went with the last GPU.
void refresh_spec(const HostPaths& paths, bool even_if_missing);

}  // namespace rocport::cli
