#include "core/sys/root.hpp"

#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cstring>

#include "core/sys/error.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// From linux/openat2.h and linux/stat.h, which older systems lack.
struct OpenHow {
  std::uint64_t flags = 0;
  std::uint64_t mode = 0;
  std::uint64_t resolve = 0;
};
constexpr std::uint64_t kNoMagicLinks = 0x02;
constexpr std::uint64_t kNoSymlinks = 0x04;
constexpr std::uint64_t kBeneath = 0x08;
constexpr std::uint64_t kInRoot = 0x10;
constexpr unsigned kStatxMountId = 0x1000;
constexpr std::uint64_t kStatxMountRoot = 0x2000;
constexpr std::size_t kMountIdOffset = 0x90;

Fd resolve(const Fd& folder, const std::string& path, int flags, std::uint64_t rules) {
  const OpenHow how{.flags = static_cast<std::uint64_t>(O_PATH | O_CLOEXEC | flags), .resolve = rules};
  // The kernel gives up on ".." whenever anything on the host is mounted or renamed meanwhile.
  for (int attempt = 0; attempt < 10000; ++attempt) {
    Fd found(syscall(new_call::kOpenat2, folder.get(), path.c_str(), &how, sizeof how));
    if (!found && errno == ENOSYS) fail_on_old_kernel("openat2");
    if (found || errno != EAGAIN) return found;
  }
  return {};
}

struct statx mount_status(const Fd& file) {
  struct statx status {};
  if (statx(file.get(), "", AT_EMPTY_PATH, kStatxMountId, &status) != 0) fail_errno("cannot examine a mount");
  if ((status.stx_mask & kStatxMountId) == 0) fail_on_old_kernel("mount ids");
  return status;
}

}  // namespace

Fd find_in_root(const Fd& root, const std::string& path) {
  return resolve(root, path, 0, kInRoot | kNoMagicLinks);
}

Fd find_below(const Fd& folder, const std::string& path) {
  return resolve(folder, path, O_NOFOLLOW, kBeneath | kNoSymlinks);
}

Fd reopen_for_reading(const Fd& found, std::string_view name) {
  Fd file = try_open(fmt::format("/proc/self/fd/{}", found.get()), O_RDONLY | O_NONBLOCK);
  if (!file) fail_errno("cannot open {}", printable(name));
  return file;
}

std::uint64_t mount_id_of(const Fd& file) {
  const struct statx status = mount_status(file);
  std::uint64_t id = 0;
  std::memcpy(&id, reinterpret_cast<const char*>(&status) + kMountIdOffset, sizeof id);
  return id;
}

bool is_mount_root(const Fd& file) {
  return (mount_status(file).stx_attributes & kStatxMountRoot) != 0;
}

bool has_mount_flag(const Fd& file, unsigned long flag) {
  struct statfs status {};
  return fstatfs(file.get(), &status) == 0 && (status.f_flags & flag) != 0;
}

long file_system_of(const Fd& file) {
  struct statfs status {};
  return fstatfs(file.get(), &status) == 0 ? status.f_type : 0;
}

bool is_on_file_system(const Fd& file, long magic) {
  return file_system_of(file) == magic;
}

}  // namespace rocport::core
