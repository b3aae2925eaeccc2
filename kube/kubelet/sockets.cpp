#include "kube/kubelet/sockets.hpp"

#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) fail("{} is too long for a socket's path", quote(path));
  path.copy(address.sun_path, path.size());
  return address;
}

void accept_until_shut_down(int listener, const std::function<void(const Fd&)>& accepted) {
  for (;;) {
    const Fd connection(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!connection && errno == EINVAL) return;
    try {
      if (!connection) fail_errno("cannot accept a connection");
      accepted(connection);
    } catch (const Error& error) {
      // Descriptors or memory have run out, and asking again at once would spin.
      log_line(error.what());
      std::this_thread::sleep_for(std::chrono::seconds(1));
    }
  }
}

// From the top down, so that a folder made meanwhile is either watched or reported by its parent.
void watch_with_parents(int inotify, const std::string& folder) {
  if (parent_of(folder) != folder) watch_with_parents(inotify, parent_of(folder));
  inotify_add_watch(inotify, folder.c_str(), IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
}

}  // namespace

std::optional<SocketIdentity> identify_socket(const std::string& path) {
  const auto status = status_of(path);
  if (!status) return std::nullopt;
  return SocketIdentity(status->st_ino, status->st_mtim.tv_sec, status->st_mtim.tv_nsec);
}

Fd connect_to_socket(const std::string& path) {
  const sockaddr_un address = socket_address(path);
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!connection || connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return connection;
}

int copy_for_grpc(const Fd& connection) {
  const int copy = fcntl(connection.get(), F_DUPFD_CLOEXEC, 0);
  if (copy < 0) fail_errno("cannot take a connection");
  return copy;
}

SocketListener::SocketListener(std::string path, std::function<void(const Fd&)> accepted)
    : path_(std::move(path)), socket_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  const sockaddr_un address = socket_address(path_);
  // The file takes its mode from the socket.
  if (!socket_ || fchmod(socket_.get(), 0600) != 0 || (unlink(path_.c_str()) != 0 && errno != ENOENT) ||
      bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(socket_.get(), SOMAXCONN) != 0) {
    fail_errno("cannot listen on {}", path_);
  }
  identity_ = identify_socket(path_);
  thread_ = std::thread(accept_until_shut_down, socket_.get(), std::move(accepted));
}

SocketListener::~SocketListener() {
  if (is_reachable()) unlink(path_.c_str());
  shutdown(socket_.get(), SHUT_RDWR);
  thread_.join();
}

FolderWatch::FolderWatch(std::string folder)
    : folder_(std::move(folder)), inotify_(inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {}

void FolderWatch::rearm() {
  if (!inotify_) return;
  std::array<char, 4096> events;
  while (read(inotify_.get(), events.data(), events.size()) > 0) {
  }
  watch_with_parents(inotify_.get(), folder_);
}

}  // namespace rocport::kube
