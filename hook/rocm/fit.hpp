#pragma once

#include <functional>
#include <map>

#include "hook/rocm/elf.hpp"
#include "hook/rocm/tree_scan.hpp"

namespace rocport::hook {

// The image's library of that soname, if it has one.
using LibraryLookup = std::function<std::optional<ElfFacts>(const std::string&)>;

// What of a tree an image can load.
struct Fit {
  // Paths below the tree.
  std::vector<std::string> libraries;
  std::vector<std::string> tools;
  // The host's files that those need and the image lacks, by soname.
  std::map<std::string, std::string> side_libraries;
  // What it cannot load, and why.
  std::vector<std::string> notes;
};

// Judges each file as the image's loader would load it. If that fails for ROCr, HIP or comgr, the error names the file,
// what it needs and, where one would cure it, the package.
Fit fit_tree(const TreeScan& scan, const LibraryLookup& image_library);

}  // namespace rocport::hook
