#include "hook/rocm/mount.hpp"

#include <unistd.h>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

constexpr const char* kTreeInSideFolder = "/opt/rocport/rocm";
constexpr const char* kUsualLinkTarget = "rocport/rocm";

// TheRock's /opt/rocm/core-X.Y: mounting it at /opt/rocm would hide its own path.
bool lies_below_usual_place(const std::string& tree) {
  return tree != kUsualPlace && is_within(tree, kUsualPlace);
}

// `path` is relative, in a tmpfs of ours.
Fd nested_folder(const Fd& root, const std::string& path) {
  Fd found = find_below(root, path);
  return found ? std::move(found) : make_mount_point(nested_folder(root, parent_of(path)), base_name(path), true);
}

void make_nested_link(const Fd& root, const std::string& path, const std::string& target) {
  if (symlinkat(target.c_str(), nested_folder(root, parent_of(path)).get(), base_name(path).c_str()) != 0 &&
      errno != EEXIST) {
    fail_errno("cannot create the container's {}/{}", kSideFolder, printable(path));
  }
}

}  // namespace

RocmMount::RocmMount(RocmPlan plan, const std::string& mount_label, const Image& image)
    : plan_(std::move(plan)),
      mount_label_(mount_label),
      editor_(image, mount_label),
      tree_(DetachedMount::read_only_copy(plan_.tree)) {
  if (lies_below_usual_place(plan_.tree)) tree_entries_ = list_directory(plan_.tree);
  for (const SideFile& file : plan_.side_files) {
    if (!file.is_link) side_files_.emplace(file.name, DetachedMount::read_only_copy(file.source));
  }
}

std::string RocmMount::place() const {
  return plan_.leaves_no_trace ? fmt::format("{}/rocm", kHiddenSideFolder) : kUsualPlace;
}

std::vector<std::string> RocmMount::prepare(const ContainerDev* dev) {
  if (plan_.leaves_no_trace) {
    if (dev != nullptr) side_point_ = dev->own_folder(kHiddenSideFolder);
    if (!side_point_) fail("a build step gets ROCm under /dev, and this one has no /dev of its own");
    return {
        fmt::format("this is a build step, so its root is left alone: run the tools from {0}/rocm/bin, with "
                    "LD_LIBRARY_PATH={0}/rocm/lib:{0}/lib",
                    kHiddenSideFolder)};
  }
  side_point_ = editor_.folder(kSideFolder);
  if (!plan_.loader_cache.empty()) prepare_cache();
  prepare_places();

  std::vector<std::string> notes;
  const auto optional_step = [&](std::string_view loss, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      notes.push_back(fmt::format("{}: {}", loss, error.what()));
    }
  };
  optional_step("a later ldconfig will not find ROCm", [&] {
    for (const ImageWrite& file : plan_.for_ldconfig) editor_.write(file);
  });
  optional_step("run ROCm's tools from /opt/rocm/bin", [&] {
    for (const std::string& tool : plan_.tools) {
      editor_.link(fmt::format("{}/{}", plan_.tool_folder, tool), fmt::format("{}/bin/{}", kUsualPlace, tool));
    }
  });
  optional_step("OpenCL will not find ROCm's platform", [&] { editor_.write(plan_.opencl_vendor); });
  optional_step("GPUs will lack their marketing names", [&] {
    if (plan_.names_table.empty()) return;
    editor_.link(plan_.names_table, fmt::format("{}/{}", kSideFolder, base_name(plan_.names_table)));
  });
  return notes;
}

// /opt/rocm is a link, as AMD's packages make it, so that they can replace it. It leads to a real folder even with
// nothing mounted. A folder that the image has there is covered instead: it is empty, or is to be replaced.
void RocmMount::prepare_places() {
  editor_.folder(kTreeInSideFolder);
  editor_.link(kUsualPlace, kUsualLinkTarget);
  const Fd usual = editor_.folder(kUsualPlace);
  covers_usual_place_ = !same_file(status_of(usual), status_of(editor_.folder(kTreeInSideFolder)));
  if (is_within(plan_.tree, kUsualPlace) || is_within(plan_.tree, kSideFolder)) return;
  // The tree's own path serves its absolute links and search paths, but not at the price of hiding the image's files.
  try {
    const bool is_free = list_image_folder(editor_.folder(plan_.tree), 1).names.empty();
    at_own_path_ = is_free || plan_.covers_own_path;
  } catch (const Error&) {
    at_own_path_ = false;
  }
}

// Our cache is mounted, and the image's lies unchanged below it. But ldconfig renames a new cache into place, which
// fails on a mount. So on a writable root the image's moves aside, behind a link for ldconfig to replace.
void RocmMount::prepare_cache() {
  const Fd own = editor_.file(kLoaderCachePath);
  if (own && (!plan_.moves_cache || editor_.is_link(kLoaderCachePath))) return;
  try {
    own ? editor_.add_name(own, kKeptCache) : editor_.write(plan_.empty_cache);
  } catch (const Error&) {
    // Another start on this root may have been quicker.
    if (!own || !editor_.is_link(kLoaderCachePath)) throw;
  }
  editor_.replace_with_link(kLoaderCachePath, base_name(kKeptCache));
}

void RocmMount::attach() {
  // Looked up before anything covers them: the image's /opt/rocm may be a link to the tree's own path.
  const Fd usual = covers_usual_place_ ? editor_.folder(kUsualPlace) : Fd();
  const Fd cache = !plan_.leaves_no_trace && !plan_.loader_cache.empty() ? editor_.file(kLoaderCachePath) : Fd();
  const DetachedMount side = DetachedMount::tmpfs(mount_label_, false);
  side.attach(side_point_, kSideFolder);
  for (const SideFile& file : plan_.side_files) {
    if (file.is_link) {
      make_nested_link(side.root(), file.name, file.source);
    } else {
      const Fd folder = nested_folder(side.root(), parent_of(file.name));
      side_files_.at(file.name).attach(make_mount_point(folder, base_name(file.name), false), file.name);
    }
  }
  fill_with_tree(side.root());
  if (cache) write_atomically(side.root(), "ld.so.cache", plan_.loader_cache, {.durable = false, .replace = false});
  make_read_only(side.root());
  if (cache) DetachedMount::copy_of(find_below(side.root(), "ld.so.cache")).attach(cache, kLoaderCachePath);
  if (usual) {
    DetachedMount::copy_of(at_own_path_ ? find_below(tree_.root(), ".") : find_below(side.root(), "rocm"))
        .attach(usual, kUsualPlace);
  }
  editor_.seal();
}

void RocmMount::fill_with_tree(const Fd& side) {
  if (at_own_path_) {
    tree_.attach(editor_.folder(plan_.tree), plan_.tree);
    return make_nested_link(side, "rocm", plan_.tree);
  }
  if (!lies_below_usual_place(plan_.tree)) return tree_.attach(nested_folder(side, "rocm"), kUsualPlace);
  const std::string inner = plan_.tree.substr(std::string_view(kUsualPlace).size() + 1);
  tree_.attach(nested_folder(side, "rocm/" + inner), plan_.tree);
  for (const std::string& name : tree_entries_) {
    make_nested_link(side, "rocm/" + name, fmt::format("{}/{}", inner, name));
  }
  make_nested_link(side, "rocm/core", inner);
}

}  // namespace rocport::hook
