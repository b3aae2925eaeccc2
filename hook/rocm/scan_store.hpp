#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/host/paths.hpp"
#include "hook/rocm/tree_scan.hpp"

namespace rocport::hook {

// A scan as it is stored. Decoding refuses another format, and any reference that leads nowhere.
std::string encode_scan(const TreeScan& scan);
TreeScan decode_scan(std::string_view bytes);

// Scans are kept under /run/rocport; is_current() tells whether one still holds. A store that cannot be read or written
// only costs time.
std::optional<TreeScan> stored_scan(const HostPaths& paths, const std::string& tree);
// The one that was stored last, of whichever tree.
std::optional<TreeScan> last_stored_scan(const HostPaths& paths);
void store_scan(const HostPaths& paths, const TreeScan& scan);

}  // namespace rocport::hook
