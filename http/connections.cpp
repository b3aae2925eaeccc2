#include "http/connections.hpp"

#include <sys/socket.h>

#include <string_view>
#include <utility>

namespace rocport::http {

std::optional<int> least_needed(const std::map<int, Connection>& by_socket) {
  std::map<std::string_view, int> waiting;
  for (const auto& [socket, each] : by_socket) waiting[each.peer] += each.waiting_since ? 1 : 0;
  std::optional<int> found;
  std::pair<int, std::chrono::steady_clock::time_point> lowest;
  for (const auto& [socket, each] : by_socket) {
    if (!each.waiting_since) continue;
    const std::pair need(-waiting[each.peer], *each.waiting_since);
    if (found && need >= lowest) continue;
    found = socket;
    lowest = need;
  }
  return found;
}

void Connections::add(int socket, std::string peer, std::chrono::milliseconds allowed) {
  const std::lock_guard lock(mutex_);
  if (by_socket_.empty()) needed_.notify_one();
  if (const auto spare = by_socket_.size() >= most_ ? least_needed(by_socket_) : std::nullopt) {
    shutdown(*spare, SHUT_RDWR);
    by_socket_.erase(*spare);
  }
  const auto now = std::chrono::steady_clock::now();
  by_socket_[socket] = {std::move(peer), now, now + allowed};
}

void Connections::wait_for_client(int socket, std::chrono::milliseconds allowed) {
  const std::lock_guard lock(mutex_);
  const auto found = by_socket_.find(socket);
  if (found == by_socket_.end()) return;
  const auto now = std::chrono::steady_clock::now();
  found->second.waiting_since = now;
  found->second.deadline = now + allowed;
}

void Connections::begin_answer(int socket, std::chrono::milliseconds allowed) {
  const std::lock_guard lock(mutex_);
  const auto found = by_socket_.find(socket);
  if (found == by_socket_.end()) return;
  found->second.waiting_since.reset();
  found->second.deadline = std::chrono::steady_clock::now() + allowed;
}

void Connections::forget(int socket) {
  const std::lock_guard lock(mutex_);
  by_socket_.erase(socket);
}

void Connections::enforce_deadlines(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (needed_.wait(lock, stop, [this] { return !by_socket_.empty(); }) && !stop.stop_requested()) {
    needed_.wait_for(lock, stop, precision_, [] { return false; });
    for (const auto& [socket, each] : by_socket_) {
      if (each.deadline < std::chrono::steady_clock::now()) shutdown(socket, SHUT_RDWR);
    }
  }
}

}  // namespace rocport::http
