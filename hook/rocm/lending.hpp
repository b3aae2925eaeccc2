#pragma once

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

// What is lent, as plain data.
namespace rocport::hook {

constexpr const char* kUsualPlace = "/opt/rocm";
// A tmpfs of each container's own, with all that differs from tree to tree. A build step has it under /dev.
constexpr const char* kSideFolder = "/opt/rocport";
constexpr const char* kHiddenSideFolder = "/dev/rocport/lent";
constexpr const char* kLoaderCachePath = "/etc/ld.so.cache";
constexpr const char* kKeptCache = "/etc/ld.so.cache.image";

struct SideFile {
  // Below the side folder.
  std::string name;
  std::string source;
  // `source` is a path in the container to link to, rather than the host's file to mount.
  bool is_link = false;

  static auto fields(auto& self) { return std::tie(self.name, self.source, self.is_link); }
};

// A file for the root, with what the reader found in its place.
struct ImageWrite {
  // Empty for none.
  std::string path;
  std::string bytes;
  bool is_so_already = false;
  // The inode of the file that differs; 0 if there is none.
  std::uint64_t replaces = 0;
  // Why the one that is there could not be read.
  std::string trouble;

  static auto fields(auto& self) {
    return std::tie(self.path, self.bytes, self.is_so_already, self.replaces, self.trouble);
  }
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
  // The tree may be mounted at its own path even where the image has files.
  bool covers_own_path = false;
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
  // On a writable root, the image's loader cache moves aside. One that has none gets this empty one.
  bool moves_cache = false;
  ImageWrite empty_cache;
  std::vector<ImageWrite> for_ldconfig;
  ImageWrite opencl_vendor;

  // What the mounting needs, but for the loader cache, which leaves a child as an attachment.
  static auto fields(auto& self) {
    return std::tie(self.summary, self.notes, self.tree, self.covers_own_path, self.leaves_no_trace, self.side_files,
                    self.names_table, self.tools, self.tool_folder, self.moves_cache, self.empty_cache,
                    self.for_ldconfig, self.opencl_vendor);
  }
};

}  // namespace rocport::hook
