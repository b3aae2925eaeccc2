#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>

namespace rocport::inline core {

// Reads sysfs files that may block for good, as a GPU's do while its firmware hangs. Such a read cannot be cancelled,
// so its thread is left behind, and the file is passed over until that read returns: one thread a file at most.
class TimedReader {
 public:
  explicit TimedReader(std::chrono::milliseconds patience);

  // The text of each file that answered in time, by path. For one caller at a time.
  std::map<std::string, std::string> read(const std::set<std::string>& paths);

 private:
  struct Busy;
  struct Batch;

  std::chrono::milliseconds patience_;
  // Threads that are left behind outlive us.
  std::shared_ptr<Busy> busy_;
};

}  // namespace rocport::core
