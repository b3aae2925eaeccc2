#pragma once

#include <map>

#include "hook/mounts.hpp"
#include "hook/nodes/container_dev.hpp"
#include "hook/rocm/image_editor.hpp"
#include "hook/rocm/lending.hpp"

namespace rocport::hook {

// Carries out a plan, in three steps. What it writes into the root is the same for every tree, and harmless with none:
// links that lead into the side folder. So containers can share a root, and a committed image runs anywhere.
class RocmMount {
 public:
  // On the host's side: takes hold of every source.
  RocmMount(RocmPlan plan, const std::string& mount_label, const Image& image);

  // In the container: makes the mount points, links and loader files. If it fails, nothing of the host's is mounted.
  // `dev` may be null. Returns notes for the report.
  std::vector<std::string> prepare(const ContainerDev* dev);

  void attach();

  // Where programs find the tree.
  std::string place() const;

 private:
  void prepare_places();
  void prepare_cache();
  void fill_with_tree(const Fd& side);

  RocmPlan plan_;
  std::string mount_label_;
  ImageEditor editor_;
  DetachedMount tree_;
  std::vector<std::string> tree_entries_;
  std::map<std::string, DetachedMount> side_files_;
  // For a build step it is under /dev.
  Fd side_point_;
  bool at_own_path_ = false;
  bool covers_usual_place_ = false;
};

}  // namespace rocport::hook
