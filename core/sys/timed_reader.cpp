#include "core/sys/timed_reader.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/sys/files.hpp"

namespace rocport::inline core {

struct TimedReader::Busy {
  // Guards every Batch too.
  std::mutex mutex;
  std::set<std::string> paths;
};

struct TimedReader::Batch {
  std::shared_ptr<Busy> busy;
  std::vector<std::string> waiting;
  std::size_t unfinished = 0;
  std::condition_variable finished;
  std::map<std::string, std::string> texts;

  void work() {
    std::unique_lock lock(busy->mutex);
    while (!waiting.empty()) {
      const std::string path = std::move(waiting.back());
      waiting.pop_back();
      busy->paths.insert(path);
      lock.unlock();
      std::optional<std::string> text = read_attribute(path);
      lock.lock();
      busy->paths.erase(path);
      if (text) texts.emplace(path, std::move(*text));
      if (--unfinished == 0) finished.notify_one();
    }
  }
};

TimedReader::TimedReader(std::chrono::milliseconds patience) : patience_(patience), busy_(std::make_shared<Busy>()) {}

std::map<std::string, std::string> TimedReader::read(const std::set<std::string>& paths) {
  const auto deadline = std::chrono::steady_clock::now() + patience_;
  const auto batch = std::make_shared<Batch>();
  batch->busy = busy_;
  std::unique_lock lock(busy_->mutex);
  std::ranges::set_difference(paths, busy_->paths, std::back_inserter(batch->waiting));
  batch->unfinished = batch->waiting.size();
  const auto done = [&] { return batch->unfinished == 0; };
  // One thread does when all is well. While files are still waiting their turn, each round doubles the threads.
  for (std::size_t threads = 0; !batch->waiting.empty() && std::chrono::steady_clock::now() < deadline;) {
    const std::size_t more = std::clamp<std::size_t>(threads, 1, batch->waiting.size());
    for (std::size_t count = 0; count < more; ++count) std::thread([batch] { batch->work(); }).detach();
    threads += more;
    batch->finished.wait_for(lock, patience_ / 40, done);
  }
  batch->finished.wait_until(lock, deadline, done);
  batch->waiting.clear();
  return std::exchange(batch->texts, {});
}

}  // namespace rocport::core
