#include "core/sys/lock.hpp"

#include <sys/file.h>
#include <sys/sysmacros.h>

#include <thread>

#include "core/sys/back_off.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// A line of /proc/locks is as "1: FLOCK  ADVISORY  WRITE 4127 00:1c:93 0 EOF". A waiter's has an arrow.
std::string describe_lock_holder(const Fd& lock) {
  const struct stat status = status_of(lock);
  const std::string file = fmt::format(" {:02x}:{:02x}:{} ", major(status.st_dev), minor(status.st_dev), status.st_ino);
  const std::string locks = read_file_if_present("/proc/locks", 64 * kMiB).value_or("");
  for (const std::string_view line : split(locks, '\n')) {
    if (!contains(line, file) || contains(line, "->")) continue;
    const std::string_view before = line.substr(0, line.find(file));
    const std::string_view pid = before.substr(before.rfind(' ') + 1);
    const std::string about = read_attribute(fmt::format("/proc/{}/status", pid)).value_or("");
    const bool stopped = contains(about, "State:\tT") || contains(about, "State:\tt");
    return fmt::format("process {} ({}{})", pid,
                       printable(read_attribute(fmt::format("/proc/{}/comm", pid)).value_or("unknown")),
                       stopped ? ", stopped" : "");
  }
  return "a process that cannot be seen from here";
}

}  // namespace

Fd lock_file(const std::string& path, std::chrono::seconds patience) {
  make_directories(parent_of(path));
  return lock_open_file(open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, AT_FDCWD, 0600), path, patience);
}

Fd lock_open_file(Fd lock, const std::string& path, std::chrono::seconds patience) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + patience;
  // flock has no timeout.
  for (BackOff pauses(200us, 20ms); flock(lock.get(), LOCK_EX | LOCK_NB) != 0;) {
    if (errno != EWOULDBLOCK) fail_errno("cannot lock {}", printable(path));
    if (std::chrono::steady_clock::now() > deadline) {
      fail("{} is still locked after {} s, by {}; continue or end that process", printable(path), patience.count(),
           describe_lock_holder(lock));
    }
    std::this_thread::sleep_for(pauses.next());
  }
  return lock;
}

Fd open_if_held(const std::string& path) {
  Fd file = try_open(path, O_RDONLY | O_NONBLOCK);
  struct flock lock {
    .l_type = F_RDLCK
  };
  return file && fcntl(file.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? std::move(file) : Fd();
}

Fd create_held(const std::string& path) {
  make_directories(parent_of(path));
  unlink(path.c_str());
  Fd file = try_open(path, O_WRONLY | O_CREAT | O_EXCL, AT_FDCWD, 0600);
  if (!file && errno == EEXIST) return file;
  struct flock lock {
    .l_type = F_WRLCK
  };
  if (!file || fcntl(file.get(), F_OFD_SETLK, &lock) != 0 || fchmod(file.get(), 0644) != 0) {
    fail_errno("cannot create {}", path);
  }
  return file;
}

}  // namespace rocport::core
