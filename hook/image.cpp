#include "hook/image.hpp"

#include <linux/magic.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {

bool is_kernels(const Fd& found) {
  const long kind = file_system_of(found);
  return kind == PROC_SUPER_MAGIC || kind == SYSFS_MAGIC;
}

Fd Image::find(const std::string& path) const {
  Fd found = find_in_root(root_, path);
  if (!found && errno != ENOENT && errno != ENOTDIR) fail_errno("cannot reach the image's {}", printable(path));
  return found;
}

ImageListing list_image_folder(const Fd& found, std::size_t most, const std::function<bool(std::string_view)>& wanted) {
  ImageListing listing;
  if (!found || is_kernels(found)) return listing;
  try {
    listing.whole = visit_directory(
        ".", found.get(),
        [&](std::string_view name) {
          if (!wanted || wanted(name)) listing.names.emplace_back(name);
        },
        most);
  } catch (const Error&) {
    return {};
  }
  std::ranges::sort(listing.names);
  return listing;
}

}  // namespace rocport::hook
