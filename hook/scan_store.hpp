#pragma once

#include <string>
#include <string_view>

#include "core/host/paths.hpp"
#include "hook/tree_scan.hpp"

namespace rocport {

// A scan as it is stored. `heading` names the format and the tree, and decoding refuses any other.
std::string encode_scan(const TreeScan& scan, const std::string& heading);
TreeScan decode_scan(std::string_view bytes, const std::string& heading);

// The scan of a tree, kept under /run/rocport until a file that it rests on changes. A store that cannot be read or
// written only costs time.
TreeScan stored_scan(const HostPaths& paths, const std::string& tree);

}  // namespace rocport
