#include "hook/rocm_mount.hpp"

#include <unistd.h>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/image_libraries.hpp"

namespace rocport {
namespace {

constexpr const char* kUsualPlace = "/opt/rocm";
constexpr const char* kLoaderSettings = "/etc/ld.so.conf";
constexpr const char* kLoaderDropIn = "/etc/ld.so.conf.d/zz-rocport.conf";

// TheRock's /opt/rocm/core-X.Y: mounting it at /opt/rocm would hide its own path.
bool lies_below_usual_place(const std::string& tree) {
  return tree != kUsualPlace && is_within(tree, kUsualPlace);
}

// `path` is relative, in a tmpfs of ours.
Fd make_nested_point(const Fd& root, const std::string& path, bool is_folder) {
  Fd parent = find_below(root, parent_of(path));
  if (!parent) parent = make_nested_point(root, parent_of(path), true);
  return make_mount_point(parent, base_name(path), is_folder);
}

}  // namespace

RocmMount::RocmMount(RocmPlan plan, const Container& container, const Image& image)
    : plan_(std::move(plan)), container_(container), editor_(image, container.mount_label) {
  const std::string& tree = plan_.tree.path;
  if (lies_below_usual_place(tree)) tree_entries_ = list_directory(tree);
  if (!is_within(tree, kUsualPlace)) trees_.emplace(tree, DetachedMount::read_only_copy(tree));
  trees_.emplace(kUsualPlace, DetachedMount::read_only_copy(tree));
  for (const auto& [name, host_path] : plan_.side_files) {
    side_files_.emplace(name, DetachedMount::read_only_copy(host_path));
  }
}

void RocmMount::prepare() {
  for (const auto& [place, tree] : trees_) editor_.folder(place);
  editor_.folder(kSideFolder);
  if (!plan_.loader_cache.empty()) prepare_loader();
  try {
    if (!plan_.names_table.empty()) {
      editor_.link(plan_.names_table, fmt::format("{}/{}", kSideFolder, base_name(plan_.names_table)));
    }
  } catch (const Error&) {
    return;  // without the table, GPUs merely lack their marketing names
  }
}

// ldconfig renames a new cache into place, which fails on a mount. So only a root that it cannot write anyway gets one.
void RocmMount::prepare_loader() {
  const bool read_only = container_.read_only_root || editor_.is_read_only();
  mounts_cache_ = read_only && editor_.file(kLoaderCachePath);
  if (!mounts_cache_) editor_.write(kLoaderCachePath, plan_.loader_cache);
  if (read_only) return;
  editor_.write(kLoaderDropIn, plan_.loader_folders);
  const std::string settings = read_image_file(editor_.file(kLoaderSettings), kLoaderSettings).value_or("");
  if (!contains(settings, "ld.so.conf.d/*.conf") && !contains(settings, kLoaderDropIn)) {
    editor_.write(kLoaderSettings,
                  fmt::format("{}{}include {}\n", settings, settings.empty() || settings.ends_with('\n') ? "" : "\n",
                              kLoaderDropIn));
  }
}

void RocmMount::attach() {
  attach_side_folder();
  attach_tree();
  editor_.seal();
}

void RocmMount::attach_side_folder() {
  const DetachedMount side = DetachedMount::tmpfs(container_.mount_label, false);
  side.attach(editor_.folder(kSideFolder), kSideFolder);
  for (const auto& [name, file] : side_files_) file.attach(make_nested_point(side.root(), name, false), name);
  if (mounts_cache_) write_atomically(side.root(), "ld.so.cache", plan_.loader_cache, {.durable = false});
  make_read_only(side.root());
  if (mounts_cache_) {
    DetachedMount::copy_of(find_below(side.root(), "ld.so.cache"))
        .attach(editor_.file(kLoaderCachePath), kLoaderCachePath);
  }
}

void RocmMount::attach_tree() {
  if (!lies_below_usual_place(plan_.tree.path)) {
    // Look both up first: the image's /opt/rocm may be a link to the other.
    std::vector<Fd> points;
    points.reserve(trees_.size());
    for (const auto& [place, tree] : trees_) points.push_back(editor_.folder(place));
    auto point = points.begin();
    for (const auto& [place, tree] : trees_) tree.attach(*point++, place);
    return;
  }
  const DetachedMount holder = DetachedMount::tmpfs(container_.mount_label, false);
  holder.attach(editor_.folder(kUsualPlace), kUsualPlace);
  const std::string inner = plan_.tree.path.substr(std::string_view(kUsualPlace).size() + 1);
  trees_.at(kUsualPlace).attach(make_nested_point(holder.root(), inner, true), plan_.tree.path);
  const auto link = [&](const std::string& name, const std::string& target) {
    if (symlinkat(target.c_str(), holder.root().get(), name.c_str()) != 0 && errno != EEXIST) {
      fail_errno("cannot create the container's {}/{}", kUsualPlace, printable(name));
    }
  };
  for (const std::string& name : tree_entries_) link(name, fmt::format("{}/{}", inner, name));
  link("core", inner);
  make_read_only(holder.root());
}

}  // namespace rocport
