#pragma once

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace rocport::http {

struct Connection {
  std::string peer;
  // When we began to wait for the client. Nothing while its request is being answered.
  std::optional<std::chrono::steady_clock::time_point> waiting_since;
  std::chrono::steady_clock::time_point deadline;
};

// The socket to give up for a newcomer: of the address that keeps most waiting, the one that has waited longest.
std::optional<int> least_needed(const std::map<int, Connection>& by_socket);

// Cuts off connections that are late, and those that crowd out new ones. The library would turn the newcomers away,
// and its own timeout starts again with every byte that a client drips.
class Connections {
 public:
  Connections(std::size_t most, std::chrono::milliseconds precision) : most_(most), precision_(precision) {}

  void add(int socket, std::string peer, std::chrono::milliseconds allowed);
  void wait_for_client(int socket, std::chrono::milliseconds allowed);
  void begin_answer(int socket, std::chrono::milliseconds allowed);
  // Must come before the socket is closed, since its number is then used again.
  void forget(int socket);

 private:
  void enforce_deadlines(const std::stop_token& stop);

  const std::size_t most_;
  const std::chrono::milliseconds precision_;
  std::mutex mutex_;
  std::condition_variable_any needed_;
  std::map<int, Connection> by_socket_;
  std::jthread thread_{[this](const std::stop_token& stop) { enforce_deadlines(stop); }};
};

}  // namespace rocport::http
