#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <tuple>
#include <vector>

namespace rocport::hook {

// Files are referred to by their place in TreeScan::files.
constexpr std::uint32_t kNoFile = UINT32_MAX;

// One library that a file is linked against. Files that need the same thing share one.
struct Need {
  std::string soname;
  // The symbol versions that it must define.
  std::vector<std::string> versions;
  // What the host has for it. No part of glibc is looked up.
  std::uint32_t file = kNoFile;
  // The needing file's own RUNPATH or RPATH leads there, inside the tree. The loader tries that before its cache.
  bool by_search_path = false;

  static auto fields(auto& self) { return std::tie(self.soname, self.versions, self.file, self.by_search_path); }
};

struct ScannedFile {
  // On the host, with every link resolved.
  std::string path;
  // Places in TreeScan::needs, in the loader's order.
  std::vector<std::uint32_t> needs;
  // Why it cannot be loaded anywhere; empty if it can.
  std::string flaw;

  static auto fields(auto& self) { return std::tie(self.path, self.needs, self.flaw); }
};

// Something of the tree's that a container can use by name.
struct Offer {
  // Below the tree, as "lib/libamdhip64.so.6".
  std::string path;
  // None for a script.
  std::uint32_t file = kNoFile;

  static auto fields(auto& self) { return std::tie(self.path, self.file); }
};

// All that the hook knows of a ROCm tree before it sees an image.
struct TreeScan {
  std::string tree;
  // In the tree and outside it.
  std::vector<ScannedFile> files;
  std::vector<Need> needs;
  // For the loader cache, each under the name that it is asked for by.
  std::vector<Offer> libraries;
  // For PATH.
  std::vector<Offer> tools;
  // Other programs, such as LLVM's, which are run by their paths.
  std::vector<Offer> helpers;
  // The table of marketing names that the host's libdrm_amdgpu reads; empty for none.
  std::string names_table;

  // Every file and folder that the scan rests on, and their state when it was made.
  std::vector<std::string> watched_paths;
  std::uint64_t fingerprint = 0;

  static auto fields(auto& self) {
    return std::tie(self.tree, self.files, self.needs, self.libraries, self.tools, self.helpers, self.names_table,
                    self.watched_paths, self.fingerprint);
  }
};

// From ELF headers alone. `on_file` is called for each file, so that a slow tree can be told from a hung one.
TreeScan scan_tree(const std::string& tree, const std::function<void()>& on_file);

// Whether none of its watched paths has changed.
bool is_current(const TreeScan& scan);

}  // namespace rocport::hook
