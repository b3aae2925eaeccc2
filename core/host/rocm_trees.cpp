#include "core/host/rocm_trees.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/files.hpp"

namespace rocport::inline core {
namespace {

bool is_real_folder(const std::string& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

// Adds the tree that `path` leads to, if any, and returns where that is.
std::string add_tree(std::vector<RocmTree>& trees, const std::string& path) {
  const std::optional<std::string> real = real_path(path);
  if (!real || std::ranges::count(trees, *real, &RocmTree::path) != 0) return real.value_or("");
  // People link /opt/rocm to /usr for a distribution's packages. Mounting that would replace the image's system.
  if (*real == "/" || *real == "/usr" || *real == "/usr/local") return "";
  // TheRock's /opt/rocm has a `lib` too, but it is an absolute link that would dangle in a container.
  if (!is_real_folder(*real + "/lib") && !is_real_folder(*real + "/lib64")) return "";
  Version version = leading_version(read_attribute(*real + "/.info/version").value_or(""));
  if (const std::string name = base_name(*real); version.empty()) {
    version = leading_version(std::string_view(name).substr(name.find('-') + 1));
  }
  trees.push_back({*real, std::move(version)});
  return *real;
}

// A prefix is a tree, or holds TheRock's.
std::string add_prefix(std::vector<RocmTree>& trees, const std::string& prefix) {
  std::string tree = add_tree(trees, prefix);
  if (!tree.empty()) return tree;
  for (const std::string& name : list_directory(prefix)) {
    if (name.starts_with("core-")) add_tree(trees, fmt::format("{}/{}", prefix, name));
  }
  return add_tree(trees, prefix + "/core");
}

}  // namespace

std::vector<std::string> rocm_places(const HostPaths& paths, const std::vector<std::string>& extra_prefixes) {
  std::vector<std::string> places;
  for (const std::string& name : list_directory(paths.opt)) {
    if (name == "rocm" || name.starts_with("rocm-")) places.push_back(paths.opt + "/" + name);
  }
  places.insert(places.end(), extra_prefixes.begin(), extra_prefixes.end());
  return places;
}

void add_rocm_trees(std::vector<RocmTree>& trees, const std::string& place, const HostPaths& paths) {
  const std::string leads_to = add_prefix(trees, place);
  const auto tree = std::ranges::find(trees, leads_to, &RocmTree::path);
  if (tree != trees.end() && place == paths.opt + "/rocm") tree->is_default = true;
}

void rank_rocm_trees(std::vector<RocmTree>& trees) {
  std::ranges::stable_sort(trees, std::greater(), &RocmTree::version);
  if (!trees.empty() && std::ranges::none_of(trees, &RocmTree::is_default)) trees.front().is_default = true;
}

std::vector<RocmTree> find_rocm_trees(const HostPaths& paths, const std::vector<std::string>& extra_prefixes) {
  std::vector<RocmTree> trees;
  for (const std::string& place : rocm_places(paths, extra_prefixes)) add_rocm_trees(trees, place, paths);
  rank_rocm_trees(trees);
  return trees;
}

std::string why_no_rocm_tree(const HostPaths& paths) {
  for (const char* folder : {"lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu", "lib64", "lib"}) {
    if (status_of(fmt::format("{}/{}/libhsa-runtime64.so.1", paths.usr, folder))) {
      return fmt::format(
          "this host's ROCm comes from distribution packages, spread over {}/{}, so there is no tree to mount; "
          "install AMD's packages under {}, or use an image that has ROCm",
          paths.usr, folder, paths.opt);
    }
  }
  return fmt::format("this host has no ROCm tree under {}; install one, or name its folder in rocm_prefixes in {}",
                     paths.opt, paths.settings);
}

}  // namespace rocport::core
