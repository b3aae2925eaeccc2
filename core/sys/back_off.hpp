#pragma once

#include <algorithm>
#include <chrono>
#include <utility>

namespace rocport::inline core {

// The pauses between tries, each twice the last.
class BackOff {
 public:
  BackOff(std::chrono::microseconds first, std::chrono::microseconds longest) : first_(first), longest_(longest) {}

  std::chrono::microseconds next() { return std::exchange(next_, std::min(2 * next_, longest_)); }
  void reset() { next_ = first_; }

 private:
  std::chrono::microseconds first_;
  std::chrono::microseconds longest_;
  std::chrono::microseconds next_ = first_;
};

}  // namespace rocport::core
