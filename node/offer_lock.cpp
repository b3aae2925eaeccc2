#include "node/offer_lock.hpp"

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::node {

std::string OfferLock::path_of(KubernetesApi kind) const {
  return paths_.node_records() + (kind == KubernetesApi::dra ? "/offered-by-dra" : "/offered-by-device-plugin");
}

bool OfferLock::is_held_elsewhere(KubernetesApi kind) const {
  // Our own descriptor does not see its own lock.
  const Fd opened = kind == own_ && file_ ? Fd() : try_open(path_of(kind), O_RDONLY | O_NONBLOCK);
  struct flock lock = {.l_type = F_WRLCK};
  const int file = kind == own_ && file_ ? file_.get() : opened.get();
  return fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool OfferLock::hold() {
  const std::string path = path_of(own_);
  if (const auto status = status_of(path); !file_ || !status || !same_file(*status, status_of(file_))) {
    make_directories(parent_of(path));
    Fd file = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW, AT_FDCWD, 0600);
    struct flock lock = {.l_type = F_RDLCK};
    if (fcntl(file.get(), F_OFD_SETLK, &lock) != 0) fail_errno("cannot lock {}", path);
    file_ = std::move(file);
  }
  // Each locks before it looks, so at least one of two that race sees the other.
  if (is_held_elsewhere(own_ == KubernetesApi::dra ? KubernetesApi::device_plugin : KubernetesApi::dra)) release();
  return is_held();
}

}  // namespace rocport::node
