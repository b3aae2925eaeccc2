#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace rocport::inline core {

constexpr std::size_t kMiB = std::size_t{1} << 20;

// An owned file descriptor. Closing it leaves errno alone.
class Fd {
 public:
  Fd() = default;
  explicit Fd(long descriptor) : descriptor_(static_cast<int>(descriptor)) {}
  Fd(Fd&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  Fd& operator=(Fd other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~Fd();

  int get() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }

 private:
  int descriptor_ = -1;
};

// Both add O_CLOEXEC. The first returns an empty Fd and leaves errno; the second throws.
Fd try_open(const std::string& path, int flags, int directory = AT_FDCWD, mode_t mode = 0);
Fd open_file(const std::string& path, int flags, int directory = AT_FDCWD, mode_t mode = 0);

struct stat status_of(const Fd& file);
bool same_file(const struct stat& one, const struct stat& other);

// `name` is for messages.
std::string read_all(int descriptor, std::size_t limit, std::string_view name);
void write_all(int descriptor, std::string_view bytes, std::string_view name);

}  // namespace rocport::core
