#pragma once

#include "core/grant/request.hpp"
#include "core/host/rocm_trees.hpp"
#include "hook/rocm/fit.hpp"
#include "hook/rocm/image_libraries.hpp"
#include "hook/rocm/lending.hpp"

// Deciding what is lent. Nothing here touches a file.
namespace rocport::hook {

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

// All but the summary. A tree whose core the image cannot load is an error.
RocmPlan plan_rocm(const TreeScan& scan, const ImageFacts& image);

// As "ROCm 6.2.0 (/opt/rocm-6.2.0)".
std::string describe(const RocmTree& tree);

}  // namespace rocport::hook
