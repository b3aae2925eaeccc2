#pragma once

#include <string>
#include <vector>

#include "core/host/paths.hpp"
#include "core/sys/version.hpp"

namespace rocport::inline core {

struct RocmTree {
  // With every link resolved.
  std::string path;
  // Empty if the tree does not say.
  Version version;
  // What /opt/rocm leads to, else the newest. Exactly one tree is.
  bool is_default = false;
};

// Where trees may be: /opt/rocm first, then /opt/rocm-* and the extra prefixes of the settings. It touches none of
// them.
std::vector<std::string> rocm_places(const HostPaths& paths, const std::vector<std::string>& extra_prefixes);

// Adds the tree that `place` is, or TheRock's core-X.Y trees in it. The one that /opt/rocm leads to is marked.
void add_rocm_trees(std::vector<RocmTree>& trees, const std::string& place, const HostPaths& paths);

// Newest first. If none is marked as the default, the newest is.
void rank_rocm_trees(std::vector<RocmTree>& trees);

// Those of every place, ranked.
std::vector<RocmTree> find_rocm_trees(const HostPaths& paths, const std::vector<std::string>& extra_prefixes);

// Why there is no tree, with the remedy.
std::string why_no_rocm_tree(const HostPaths& paths);

}  // namespace rocport::core
