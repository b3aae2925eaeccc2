#include "hook/image.hpp"

#include <linux/magic.h>
#include <unistd.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

// The runtime has not masked /proc and /sys yet, and we would read them as the host's root.
bool is_kernels(const Fd& found) {
  const long kind = file_system_of(found);
  return kind == PROC_SUPER_MAGIC || kind == SYSFS_MAGIC;
}

}  // namespace

Fd Image::find(const std::string& path) const {
  Fd found = find_in_root(root_, path);
  if (!found && errno != ENOENT && errno != ENOTDIR) fail_errno("cannot reach the image's {}", printable(path));
  return found;
}

Fd open_image_file(const Fd& found, const std::string& path) {
  if (!found) return {};
  if (!S_ISREG(status_of(found).st_mode) || is_kernels(found)) {
    fail("the image's {} is not an ordinary file", printable(path));
  }
  return reopen_for_reading(found, path);
}

std::optional<std::string> read_image_file(const Fd& found, const std::string& path) {
  const Fd file = open_image_file(found, path);
  if (!file) return std::nullopt;
  const auto size = static_cast<std::size_t>(status_of(file).st_size);
  if (size > kLargestImageFile) {
    fail("the image's {} is larger than the limit of {} MiB", printable(path), kLargestImageFile / kMiB);
  }
  // Only as much as its size says, which for the kernel's other made-up files is nothing.
  std::string bytes(size, '\0');
  const ssize_t count = size == 0 ? 0 : pread(file.get(), bytes.data(), size, 0);
  if (count < 0) fail_errno("cannot read the image's {}", printable(path));
  bytes.resize(count);
  return bytes;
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
