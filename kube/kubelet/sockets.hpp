#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <tuple>

#include "core/sys/fd.hpp"

// The sockets of the kubelet's plugins. gRPC gets only their connections: left to itself it would need a
// new server for each new socket, and on stopping would remove one that a successor had bound.
namespace rocport::kube {

// Tells a socket from the next one of the same name, even where inode numbers are reused.
using SocketIdentity = std::tuple<ino_t, std::int64_t, std::int64_t>;
std::optional<SocketIdentity> identify_socket(const std::string& path);

// Does not block. An empty Fd leaves errno.
Fd connect_to_socket(const std::string& path);

// gRPC closes the descriptors that it is given.
int copy_for_grpc(const Fd& connection);

// A socket for root alone, in place of whatever had its name. `accepted` runs on the listener's own thread.
class SocketListener {
 public:
  SocketListener(std::string path, std::function<void(const Fd&)> accepted);
  SocketListener(const SocketListener&) = delete;
  SocketListener& operator=(const SocketListener&) = delete;
  ~SocketListener();

  // False once the socket has been removed or replaced.
  bool is_reachable() const { return identity_ && identify_socket(path_) == identity_; }

 private:
  std::string path_;
  Fd socket_;
  std::optional<SocketIdentity> identity_;
  std::thread thread_;
};

// Makes a descriptor readable when an entry of a folder comes or goes. The folder need not exist yet.
class FolderWatch {
 public:
  explicit FolderWatch(std::string folder);

  // -1 if inotify's instances are used up; the caller's timer must do then.
  int descriptor() const { return inotify_.get(); }

  // Call it before each look at the folder.
  void rearm();

 private:
  std::string folder_;
  Fd inotify_;
};

}  // namespace rocport::kube
