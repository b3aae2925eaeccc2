#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <thread>

namespace rocport::inline core {

// Work that may block for good, as on a dead NFS server or a hung GPU. That cannot be cancelled, so it runs on a thread
// of its own, which is left behind, and is not begun again until it has returned.
template <typename Result>
class Errand {
 public:
  using Clock = std::chrono::steady_clock;

  Errand() = default;
  // Work that is merely slow should not be cut off by the program's exit.
  ~Errand() { wait(std::chrono::seconds(1)); }

  // The result or exception of `work`, which must own all that it uses; nothing if it takes longer than `patience`.
  // While earlier work is outstanding, this does not wait, and gives that work's result once there is one.
  std::optional<Result> run(std::function<Result()> work, std::chrono::milliseconds patience) {
    if (!is_outstanding()) {
      std::packaged_task<Result()> task(std::move(work));
      std::future<Result> result = task.get_future();
      std::thread(std::move(task)).detach();
      result_ = std::move(result);
      begun_ = Clock::now();
      wait(patience);
    }
    if (result_.wait_for(Clock::duration()) != std::future_status::ready) return std::nullopt;
    return result_.get();
  }

  bool is_outstanding() const { return result_.valid(); }
  // For longer than any that is merely slow.
  bool has_stalled() const { return is_outstanding() && Clock::now() - begun_ >= std::chrono::seconds(5); }

 private:
  void wait(std::chrono::milliseconds patience) const {
    if (is_outstanding()) result_.wait_for(patience);
  }

  std::future<Result> result_;
  Clock::time_point begun_;
};

}  // namespace rocport::core
