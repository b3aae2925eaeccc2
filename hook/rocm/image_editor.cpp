#include "hook/rocm/image_editor.hpp"

#include <unistd.h>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/mounts.hpp"

namespace rocport::hook {
namespace {

// Each entry of a shadowed folder costs a mount.
constexpr std::size_t kMostShadowedEntries = 1000;

}  // namespace

ImageEditor::ImageEditor(const Image& image, std::string mount_label)
    : image_(image), mount_label_(std::move(mount_label)), own_mounts_{mount_id_of(image.root())} {}

Fd ImageEditor::folder(const std::string& path) {
  Fd found = image_.find(path);
  if (!found) {
    const Fd parent = writable_folder(parent_of(path));
    if (mkdirat(parent.get(), base_name(path).c_str(), 0755) != 0 && errno != EEXIST) {
      fail_errno("cannot create the container's {}", printable(path));
    }
    found = find_below(parent, base_name(path));
  }
  if (!found || !S_ISDIR(status_of(found).st_mode)) fail("the image's {} does not lead to a folder", printable(path));
  if (path != "/" && same_file(status_of(found), status_of(image_.root()))) {
    fail("the image's {} leads to its root", printable(path));
  }
  require_own(found, path);
  return found;
}

Fd ImageEditor::file(const std::string& path) const {
  Fd found = image_.find(path);
  if (!found || !S_ISREG(status_of(found).st_mode)) return {};
  require_own(found, path);
  return found;
}

// Two starts on one root can both plan to write the file. The second must not replace the first's: that start may have
// mounted on it.
void ImageEditor::write(const ImageWrite& wanted) {
  if (wanted.path.empty()) return;
  const Fd present = file(wanted.path);
  if (!wanted.trouble.empty()) throw Error(wanted.trouble);
  if (present && (wanted.is_so_already || status_of(present).st_ino != wanted.replaces)) return;
  write_atomically(writable_folder(parent_of(wanted.path)), base_name(wanted.path), wanted.bytes,
                   {.keep_attributes = false, .durable = false, .replace = present || is_link(wanted.path)});
}

void ImageEditor::add_name(const Fd& existing, const std::string& path) {
  hard_link_atomically(existing, writable_folder(parent_of(path)), base_name(path));
}

void ImageEditor::link(const std::string& path, const std::string& target) {
  if (entry(path)) return;
  if (symlinkat(target.c_str(), writable_folder(parent_of(path)).get(), base_name(path).c_str()) != 0 &&
      errno != EEXIST) {
    fail_errno("cannot create the container's {}", printable(path));
  }
}

void ImageEditor::replace_with_link(const std::string& path, const std::string& target) {
  link_atomically(writable_folder(parent_of(path)), base_name(path), target);
}

bool ImageEditor::is_link(const std::string& path) const {
  const Fd found = entry(path);
  return found && S_ISLNK(status_of(found).st_mode);
}

Fd ImageEditor::entry(const std::string& path) const {
  const Fd parent = image_.find(parent_of(path));
  return parent ? find_below(parent, base_name(path)) : Fd();
}

void ImageEditor::seal() const {
  for (const Fd& mount : shadows_) make_read_only(mount);
}

Fd ImageEditor::writable_folder(const std::string& path) {
  Fd found = folder(path);
  return has_mount_flag(found, ST_RDONLY) ? shadow(found, path) : std::move(found);
}

// Covers a folder with a tmpfs that has the same entries. An overlay would hide mounts below it, such as /etc/hosts.
Fd ImageEditor::shadow(const Fd& folder, const std::string& path) {
  if (path == "/") fail("the container's root is on a read-only mount, and the image lacks /opt or /etc to mount on");
  const auto [names, whole] = list_image_folder(folder, kMostShadowedEntries);
  if (!whole) {
    fail("the image's read-only {} has too many entries to cover", printable(path));
  }
  const DetachedMount cover = DetachedMount::tmpfs(mount_label_, false);
  cover.attach(folder, path);
  own_mounts_.insert(mount_id_of(cover.root()));
  for (const std::string& name : names) {
    const Fd item = find_below(folder, name);
    if (!item) fail_errno("cannot reach the image's {}/{}", printable(path), printable(name));
    if (const auto target = read_link("", item.get())) {
      if (symlinkat(target->c_str(), cover.root().get(), name.c_str()) != 0) fail_errno("cannot copy {}", quote(name));
      continue;
    }
    const DetachedMount copy = DetachedMount::copy_of(item);
    copy.attach(make_mount_point(cover.root(), name, S_ISDIR(status_of(item).st_mode)), name);
    if (own_mounts_.contains(mount_id_of(item))) own_mounts_.insert(mount_id_of(copy.root()));
  }
  shadows_.push_back(find_below(cover.root(), "."));
  return find_below(cover.root(), ".");
}

void ImageEditor::require_own(const Fd& file, const std::string& path) const {
  if (!own_mounts_.contains(mount_id_of(file))) {
    fail("the container's {} is on a volume or another mount, which rocport leaves alone", printable(path));
  }
}

}  // namespace rocport::hook
