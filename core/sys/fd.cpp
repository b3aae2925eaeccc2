#include "core/sys/fd.hpp"

#include <unistd.h>

#include <array>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

Fd::~Fd() {
  if (descriptor_ < 0) return;
  const int saved = errno;
  close(descriptor_);
  errno = saved;
}

Fd try_open(const std::string& path, int flags, int directory, mode_t mode) {
  return Fd(openat(directory, path.c_str(), flags | O_CLOEXEC, mode));
}

Fd open_file(const std::string& path, int flags, int directory, mode_t mode) {
  Fd file = try_open(path, flags, directory, mode);
  if (!file) fail_errno("cannot open {}", printable(path));
  return file;
}

struct stat status_of(const Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) fail_errno("cannot examine an open file");
  return status;
}

bool same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

std::string read_all(int descriptor, std::size_t limit, std::string_view name) {
  std::string bytes;
  std::array<char, 16384> buffer;
  while (true) {
    const ssize_t count = read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return bytes;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("cannot read {}", printable(name));
    if (bytes.size() + count > limit) {
      fail("{} is larger than the limit of {}", printable(name),
           limit % kMiB == 0 ? fmt::format("{} MiB", limit / kMiB) : fmt::format("{} bytes", limit));
    }
    bytes.append(buffer.data(), count);
  }
}

void write_all(int descriptor, std::string_view bytes, std::string_view name) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail_errno("cannot write {}", printable(name));
    bytes.remove_prefix(count);
  }
}

}  // namespace rocport::core
