#include "hook/plan/image_files.hpp"

#include <unistd.h>

#include "core/sys/error.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {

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

}  // namespace rocport::hook
