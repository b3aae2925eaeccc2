#include "core/sys/atomic_write.hpp"

#include <sys/random.h>
#include <unistd.h>

#include <cstdio>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/new_calls.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Hidden, and with an ending that no engine loads from a drop-in folder.
std::string temporary_name() {
  std::uint64_t random = 0;
  if (getrandom(&random, sizeof random, new_call::kInsecureRandom) < 0) {
    if (errno == EINVAL || errno == ENOSYS) fail_on_old_kernel("getrandom's GRND_INSECURE");
    fail_errno("cannot name a temporary file");
  }
  return fmt::format(".rocport-{:016x}.tmp", random);
}

bool give_name(const Fd& file, const Fd& folder, const std::string& name) {
  return linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file.get()).c_str(), folder.get(), name.c_str(),
                AT_SYMLINK_FOLLOW) == 0;
}

// A rename between two names of one file succeeds and leaves both.
void move_link_into_place(bool made, const Fd& folder, const std::string& temporary, const std::string& name) {
  const bool moved = made && renameat(folder.get(), temporary.c_str(), folder.get(), name.c_str()) == 0;
  const int code = errno;
  unlinkat(folder.get(), temporary.c_str(), 0);
  errno = code;
  if (!moved) fail_errno("cannot make {} a link", printable(name));
}

void fill(const Fd& file, const Fd& folder, const std::string& name, std::string_view bytes,
          const WriteOptions& options, const std::string& shown) {
  mode_t mode = options.mode;
  struct stat old {};
  if (options.keep_attributes && fstatat(folder.get(), name.c_str(), &old, AT_SYMLINK_NOFOLLOW) == 0) {
    if (!S_ISREG(old.st_mode)) fail("cannot replace {}: it is not an ordinary file", printable(shown));
    if (fchown(file.get(), old.st_uid, old.st_gid) != 0) fail_errno("cannot keep the owner of {}", printable(shown));
    mode = old.st_mode & 07777;
  }
  if (fchmod(file.get(), mode) != 0) fail_errno("cannot set the mode of {}", printable(shown));
  write_all(file.get(), bytes, shown);
  if (options.durable && fsync(file.get()) != 0) fail_errno("cannot write {}", printable(shown));
}

void put_in_place(const Fd& folder, const std::string& name, std::string_view bytes, const WriteOptions& options,
                  const std::string& shown) {
  const std::string temporary = temporary_name();
  try {
    // A file with no name leaves nothing behind if we are killed while writing. Not every file system has them.
    const Fd unnamed = try_open(".", O_TMPFILE | O_WRONLY, folder.get(), 0600);
    if (unnamed) fill(unnamed, folder, name, bytes, options, shown);
    if (unnamed && !options.replace && (give_name(unnamed, folder, name) || errno == EEXIST)) return;
    if (!unnamed || !give_name(unnamed, folder, temporary)) {
      const Fd named = try_open(temporary, O_CREAT | O_EXCL | O_WRONLY, folder.get(), 0600);
      if (!named) fail_errno("cannot write {}", printable(shown));
      fill(named, folder, name, bytes, options, shown);
    }
    if (!options.replace) {
      if (linkat(folder.get(), temporary.c_str(), folder.get(), name.c_str(), 0) != 0 && errno != EEXIST) {
        fail_errno("cannot write {}", printable(shown));
      }
      unlinkat(folder.get(), temporary.c_str(), 0);
    } else if (renameat(folder.get(), temporary.c_str(), folder.get(), name.c_str()) != 0) {
      fail_errno("cannot replace {}", printable(shown));
    }
  } catch (const Error&) {
    unlinkat(folder.get(), temporary.c_str(), 0);
    throw;
  }
}

void replace(const Fd& folder, const std::string& name, std::string_view bytes, const WriteOptions& options,
             const std::string& shown) {
  put_in_place(folder, name, bytes, options, shown);
  if (options.durable) fsync(open_file(".", O_RDONLY | O_DIRECTORY, folder.get()).get());
}

// Unlike realpath, this also follows a link whose target does not exist yet.
std::string follow_links(std::string path) {
  for (int hops = 0; hops < 40; ++hops) {
    const std::optional<std::string> target = read_link(path);
    if (!target) return path;
    path = target->starts_with('/') ? *target : parent_of(path) + "/" + *target;
  }
  fail("cannot write {}: its symbolic links form a loop", printable(path));
}

}  // namespace

void write_atomically(const std::string& path, std::string_view bytes, const WriteOptions& options) {
  const std::string target = follow_links(path);
  replace(open_file(parent_of(target), O_PATH | O_DIRECTORY), base_name(target), bytes, options, path);
}

void write_atomically(const Fd& folder, const std::string& name, std::string_view bytes, const WriteOptions& options) {
  replace(folder, name, bytes, options, name);
}

void link_atomically(const Fd& folder, const std::string& name, const std::string& target) {
  const std::string temporary = temporary_name();
  move_link_into_place(symlinkat(target.c_str(), folder.get(), temporary.c_str()) == 0, folder, temporary, name);
}

void hard_link_atomically(const Fd& file, const Fd& folder, const std::string& name) {
  const std::string temporary = temporary_name();
  move_link_into_place(give_name(file, folder, temporary), folder, temporary, name);
}

}  // namespace rocport::core
