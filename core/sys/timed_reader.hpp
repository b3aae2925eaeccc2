#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

namespace rocport::inline core {

// Reads from sysfs that may block for good, as a GPU's do while its firmware hangs. Such a read cannot be cancelled,
// so its thread is left behind, and the path is passed over until that read returns: one thread a path at most.
template <typename Result>
class TimedReader {
 public:
  using Results = std::map<std::string, Result>;
  // It must throw nothing, and own all that it uses.
  using Read = std::function<std::optional<Result>(const std::string& path)>;
  // What becomes of a result that missed its call. If it is kept, it answers the next.
  enum class Late { dropped, kept };

  TimedReader(std::chrono::milliseconds patience, Late late) : patience_(patience), late_(late) {}

  // By path, those that answered in time. For one caller at a time.
  Results read(const std::set<std::string>& paths, Read read) {
    const auto deadline = std::chrono::steady_clock::now() + patience_;
    const auto batch = std::make_shared<Batch>(shared_, std::move(read));
    std::unique_lock lock(shared_->mutex);
    std::erase_if(shared_->results,
                  [&](const auto& late) { return late_ == Late::dropped || !paths.contains(late.first); });
    std::ranges::copy_if(paths, std::back_inserter(batch->waiting), [&](const std::string& path) {
      return !shared_->busy.contains(path) && !shared_->results.contains(path);
    });
    batch->unfinished = batch->waiting.size();
    const auto done = [&] { return batch->unfinished == 0; };
    // One thread does when all is well. Each round that is too slow for the rest to end in time doubles the threads.
    std::size_t finished = 0;
    for (std::size_t threads = 0; !batch->waiting.empty() && std::chrono::steady_clock::now() < deadline;) {
      if (finished * (kRounds / 4) < batch->waiting.size()) threads = double_threads(batch, threads);
      const std::size_t before = batch->unfinished;
      batch->finished.wait_for(lock, patience_ / kRounds, done);
      finished = before - batch->unfinished;
    }
    batch->finished.wait_until(lock, deadline, done);
    batch->waiting.clear();
    return std::exchange(shared_->results, {});
  }

 private:
  // Threads that are left behind outlive us.
  struct Shared {
    // Guards every Batch too.
    std::mutex mutex;
    std::set<std::string> busy;
    Results results;
  };

  struct Batch {
    Batch(std::shared_ptr<Shared> state, Read how) : shared(std::move(state)), read(std::move(how)) {}

    void work() {
      std::unique_lock lock(shared->mutex);
      while (!waiting.empty()) {
        const std::string path = std::move(waiting.back());
        waiting.pop_back();
        shared->busy.insert(path);
        lock.unlock();
        std::optional<Result> result = read(path);
        lock.lock();
        shared->busy.erase(path);
        if (result) shared->results.emplace(path, std::move(*result));
        if (--unfinished == 0) finished.notify_one();
      }
    }

    std::shared_ptr<Shared> shared;
    Read read;
    std::vector<std::string> waiting;
    std::size_t unfinished = 0;
    std::condition_variable finished;
  };

  // Returns how many there then are. At a limit on tasks or memory, those that run must do.
  static std::size_t double_threads(const std::shared_ptr<Batch>& batch, std::size_t threads) {
    const std::size_t wanted = threads + std::clamp<std::size_t>(threads, 1, batch->waiting.size());
    try {
      for (; threads < wanted; ++threads) std::thread([batch] { batch->work(); }).detach();
    } catch (const std::system_error&) {
      if (threads == 0) throw;
    }
    return threads;
  }

  static constexpr int kRounds = 40;

  std::chrono::milliseconds patience_;
  Late late_;
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

}  // namespace rocport::core
