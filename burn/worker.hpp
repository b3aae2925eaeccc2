#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "burn/outcome.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"

// A child process that may hang or crash at any point, its exit included, and the watch on it.
namespace rocport::burn {

template <typename Record>
Json as_message(const Record& record) {
  Json message;
  Record::for_each_field(record, [&](const char* key, const auto& value) { message[key] = value; });
  return message;
}

template <typename Record>
Record from_message(const Json& message) {
  Record record;
  Record::for_each_field(record, [&](const char* key, auto& value) { message.at(key).get_to(value); });
  return record;
}

// The child's way to its parent.
class Supervisor {
 public:
  explicit Supervisor(Fd socket) : socket_(std::move(socket)) {}

  // Each shows that the child is alive. `doing` completes "it hung while".
  void step(std::string_view doing) const { send("step", doing); }
  void send(const char* kind, const Json& content) const;
  // Returns once the parent has called release().
  void wait_for_release() const;

 private:
  Fd socket_;
};

class Worker {
 public:
  using Receiver = std::function<void(std::string_view kind, const Json& content)>;

  // What the child prints is logged after `label`.
  Worker(std::string label, const std::function<void(const Supervisor&)>& work);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker() { kill_child(); }

  // Takes in what the child has sent and whether it has ended. It has hung once the `passed` seconds of calls with no
  // message add up to `patience`.
  void attend(double passed, double patience, const Receiver& receive,
              const std::function<void(const std::string&)>& log);
  // One of these is readable when there is something to attend to.
  std::vector<int> descriptors() const;

  bool is_waiting() const { return waiting_; }
  void release();
  void interrupt();
  // Outcome::passed means only that the work came to its end, and the child after it.
  const std::optional<Ending>& ending() const { return ending_; }

 private:
  void take_message(const Json& message, const Receiver& receive);
  Ending ending_of(int status) const;
  void kill_child();

  std::string label_;
  pid_t pid_ = 0;
  Fd socket_;
  Fd output_;
  std::string unread_messages_;
  std::string unread_output_;
  std::string doing_ = "starting";
  std::string failure_;
  double silence_ = 0;
  bool waiting_ = false;
  bool done_ = false;
  std::optional<Ending> ending_;
};

}  // namespace rocport::burn
