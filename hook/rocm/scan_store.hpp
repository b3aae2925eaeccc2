#pragma once

#include <string>
#include <string_view>

#include "core/host/paths.hpp"
#include "hook/rocm/tree_scan.hpp"

namespace rocport::hook {

// A scan as it is stored. Decoding refuses another format, and any reference that leads nowhere.
std::string encode_scan(const TreeScan& scan);
TreeScan decode_scan(std::string_view bytes);

// The scan of a tree, kept under /run/rocport until a file that it rests on changes. A store that cannot be read or
// written only costs time.
TreeScan stored_scan(const HostPaths& paths, const std::string& tree, const std::function<void()>& on_file);

}  // namespace rocport::hook
