#pragma once

#include "core/grant/request.hpp"
#include "core/host/rocm_trees.hpp"
#include "hook/rocm/fit.hpp"
#include "hook/rocm/image_libraries.hpp"

// Deciding what is lent. Nothing here touches a file.
namespace rocport::hook {

struct SideFile {
  // Below the side folder.
  std::string name;
  std::string source;
  // `source` is a path in the container to link to, rather than the host's file to mount.
  bool is_link = false;

  static auto fields(auto& self) { return std::tie(self.name, self.source, self.is_link); }
};

// Everything that giving a container the host's ROCm takes, worked out before anything is changed.
struct RocmPlan {
  // For the report: the tree, or why there is none.
  std::string summary;
  std::vector<std::string> notes;
  // Empty if nothing is lent.
  std::string tree;
  // The image has a ROCm of its own, and has asked for the host's all the same.
  bool replaces_own = false;
  // For a build step: the root is not touched at all.
  bool leaves_no_trace = false;
  std::vector<SideFile> side_files;
  // Where the image's libdrm would look for amdgpu.ids; empty if none is to be added.
  std::string names_table;
  // Both empty for a tree with no libraries.
  std::string loader_cache;
  std::string loader_folders;
  // Names in the tree's bin, to be linked from `tool_folder`.
  std::vector<std::string> tools;
  std::string tool_folder;
  bool adds_opencl_vendor = false;

  static auto fields(auto& self) {
    return std::tie(self.summary, self.notes, self.tree, self.replaces_own, self.leaves_no_trace, self.side_files,
                    self.names_table, self.loader_cache, self.loader_folders, self.tools, self.tool_folder,
                    self.adds_opencl_vendor);
  }
};

// What a plan needs to know of the image.
struct ImageFacts {
  // Sorted.
  LoaderCache cache;
  std::vector<std::string> library_folders;
  std::function<std::optional<ImageLibrary>(const std::string& soname)> library;
  std::function<bool(const std::string& path)> has;
  // The container's PATH.
  std::vector<std::string> program_folders;
  bool is_on_read_only_mount = false;
  bool has_amd_opencl_vendor = false;
  bool has_own_smi = false;
  // A file of its own ROCm; empty for none.
  std::string own_rocm;
};

// The trees that could serve the request, best first. `trees` must be ranked.
std::vector<RocmTree> trees_to_try(std::vector<RocmTree> trees, const Version& wanted);

// A tree whose core the image cannot load is an error.
RocmPlan plan_rocm(const RocmTree& tree, const TreeScan& scan, const ImageFacts& image);

// As "ROCm 6.2.0 (/opt/rocm-6.2.0)".
std::string describe(const RocmTree& tree);

}  // namespace rocport::hook
