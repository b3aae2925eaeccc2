#include "hook/rocm/plan.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "hook/rocm/names.hpp"

namespace rocport::hook {
namespace {

// SMI opens the first, a name that only development packages install.
constexpr std::string_view kBareLibdrm = "libdrm_amdgpu.so";
constexpr const char* kLibdrm = "libdrm_amdgpu.so.1";

// The image's own win, unless they belong to a ROCm that the container has asked to have replaced.
std::optional<ImageLibrary> library_that_wins(const ImageFacts& image, const std::string& soname) {
  const bool replaces_own = !image.own_rocm.empty();
  if (replaces_own && is_rocm_library(soname)) return std::nullopt;
  std::optional<ImageLibrary> library = image.library(soname);
  if (library && (!library->facts.native || (replaces_own && is_in_usual_tree(library->path)))) return std::nullopt;
  return library;
}

// A damaged library of the image's is still the image's.
bool keeps_own(const ImageFacts& image, const std::string& name) {
  // The image's ldconfig has read these already.
  const auto is_native = [&](const LoaderCache::Entry& entry) {
    return entry.flags == native_library_flags() && entry.hardware == 0 && image.has(std::string(entry.path));
  };
  const auto cached = entries_named(image.cache, name);
  if (image.own_rocm.empty() && !cached.empty() && is_native(cached.front())) return true;
  try {
    return library_that_wins(image, name).has_value();
  } catch (const Error&) {
    return true;
  }
}

// The paths go by way of /opt/rocm, so that a ROCm which later takes its place takes every library's too.
std::vector<std::string> plan_libraries(RocmPlan& plan, const Fit& fit, const ImageFacts& image) {
  std::vector<std::string> paths;
  for (const std::string& path : fit.libraries) {
    const std::string name(last_name(path));
    // PyTorch tries this name before the copy in the amdsmi package, and would end up with both.
    if (name == kSmiLibrary && image.has_own_smi) continue;
    if (!keeps_own(image, name)) paths.push_back(fmt::format("{}/{}", kUsualPlace, path));
  }
  for (const auto& [soname, host_path] : fit.side_libraries) {
    plan.side_files.push_back({"lib/" + soname, host_path});
    paths.push_back(fmt::format("{}/lib/{}", kSideFolder, soname));
  }
  const auto named = [&](std::string_view name) { return std::ranges::find(paths, name, last_name); };
  if (named(kBareLibdrm) != paths.end() || keeps_own(image, std::string(kBareLibdrm))) return paths;
  std::string target = named(kLibdrm) != paths.end() ? *named(kLibdrm) : "";
  if (const auto own = target.empty() ? library_that_wins(image, kLibdrm) : std::nullopt) target = own->path;
  if (target.empty()) return paths;
  plan.side_files.push_back({fmt::format("lib/{}", kBareLibdrm), target, true});
  paths.push_back(fmt::format("{}/lib/{}", kSideFolder, kBareLibdrm));
  return paths;
}

// The loader tries only the first entry of a name, so ours go before any that the image has and cannot use.
std::string extended_cache(const LoaderCache& own, const std::vector<std::string>& paths) {
  LoaderCache ours;
  for (const std::string& path : paths) ours.entries.push_back({last_name(path), path, native_library_flags()});
  sort_for_loader(ours);
  return write_loader_cache(merge_caches(ours.entries, own));
}

// For a later ldconfig, and the same for every tree. The image's folders come first, so that a package installed
// meanwhile wins.
std::string loader_folders(const ImageFacts& image) {
  std::vector<std::string> folders = {fmt::format("{}/lib", kUsualPlace), fmt::format("{}/lib64", kUsualPlace)};
  folders.insert(image.own_rocm.empty() ? folders.begin() : folders.end(), image.library_folders.begin(),
                 image.library_folders.end());
  return fmt::format("# Written by rocport at each start.\n{}\n{}/lib\n", join(folders, "\n"), kSideFolder);
}

// /usr/bin outlasts the PATH that su and sudo set, and a package that brings the tool replaces our link there. A
// read-only folder has to be covered entry by entry, so there a small one is better.
void plan_tools(RocmPlan& plan, const Fit& fit, const ImageFacts& image) {
  if (fit.tools.empty()) return;
  const std::vector<std::string>& path = image.program_folders;
  std::vector<std::string> choices = {"/usr/bin", "/bin", "/usr/local/bin"};
  if (image.is_on_read_only_mount) std::ranges::rotate(choices, choices.end() - 1);
  choices.insert(choices.end(), path.rbegin(), path.rend());
  const auto chosen = std::ranges::find_if(choices, [&](const std::string& folder) {
    return std::ranges::count(path, folder) != 0 && !is_in_usual_tree(folder) && image.has(folder);
  });
  if (chosen == choices.end()) {
    plan.notes.emplace_back("no folder of PATH exists, so run ROCm's tools from /opt/rocm/bin");
    return;
  }
  plan.tool_folder = *chosen;
  for (const std::string& tool : fit.tools) {
    const std::string name = base_name(tool);
    // The image's own in an earlier folder wins by itself.
    const bool is_taken = std::any_of(std::ranges::find(path, *chosen), path.end(), [&](const std::string& folder) {
      return image.has(fmt::format("{}/{}", folder, name));
    });
    if (!is_taken) plan.tools.push_back(name);
  }
}

}  // namespace

std::vector<RocmTree> trees_to_try(std::vector<RocmTree> trees, const Version& wanted) {
  if (wanted.empty()) std::ranges::stable_partition(trees, &RocmTree::is_default);
  std::erase_if(trees,
                [&](const RocmTree& tree) { return std::ranges::mismatch(wanted, tree.version).in1 != wanted.end(); });
  return trees;
}

RocmPlan plan_rocm(const TreeScan& scan, const ImageFacts& image) {
  Fit fit = fit_tree(scan, [&](const std::string& soname) -> std::optional<ElfFacts> {
    std::optional<ImageLibrary> library = library_that_wins(image, soname);
    return library ? std::optional(std::move(library->facts)) : std::nullopt;
  });
  RocmPlan plan{.notes = std::move(fit.notes), .tree = scan.tree, .replaces_own = !image.own_rocm.empty()};
  plan.covers_own_path = plan.replaces_own && is_in_usual_tree(scan.tree);
  if (plan.replaces_own) {
    plan.notes.push_back(fmt::format("the image has a ROCm of its own ({}), and a program may load parts of both",
                                     printable(image.own_rocm)));
  }
  const std::vector<std::string> paths = plan_libraries(plan, fit, image);
  if (!paths.empty()) {
    plan.loader_cache = extended_cache(image.cache, paths);
    plan.loader_folders = loader_folders(image);
  }
  if (!scan.names_table.empty() && !image.has(scan.names_table)) {
    plan.names_table = scan.names_table;
    plan.side_files.push_back({base_name(scan.names_table), scan.names_table});
  }
  plan.adds_opencl_vendor = !image.has_amd_opencl_vendor && std::ranges::count(paths, "libamdocl64.so", last_name) != 0;
  plan_tools(plan, fit, image);
  return plan;
}

std::string describe(const RocmTree& tree) {
  return fmt::format("ROCm {}({})", tree.version.empty() ? "" : version_text(tree.version) + " ", printable(tree.path));
}

}  // namespace rocport::hook
