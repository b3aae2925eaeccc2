#pragma once

#include <sys/file.h>

#include <string>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/files.hpp"

namespace rocport::dra {

// Takes the lock into `lock`, or keeps it, also if its file has been removed. False while another process has it.
inline bool hold_lock(Fd& lock, const std::string& path) {
  if (const auto status = status_of(path); lock && status && same_file(*status, status_of(lock))) return true;
  make_directories(parent_of(path));
  lock = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, AT_FDCWD, 0600);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return true;
  lock = {};
  if (errno != EWOULDBLOCK) fail_errno("cannot lock {}", path);
  return false;
}

}  // namespace rocport::dra
