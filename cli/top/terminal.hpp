#pragma once

#include <chrono>
#include <csignal>
#include <memory>
#include <optional>
#include <vector>

#include "cli/top/view.hpp"
#include "core/sys/fd.hpp"

namespace rocport::cli {

// The screen and the keyboard, through ncurses. While one lives, signals are its events and logs stay off the screen;
// at its end the terminal is as it was. Open it before any thread starts, so that no thread takes a signal.
class Terminal {
 public:
  // Null if TERM names no terminal that can move its cursor.
  static std::unique_ptr<Terminal> open();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  Canvas canvas() const;
  void show(const std::vector<ScreenLine>& lines) const;

  // Returns at the first event or after `patience`, with the keys that were pressed. Nothing if it is time to end.
  std::optional<std::vector<Key>> wait(std::chrono::milliseconds patience);

 private:
  Terminal();
  // Both return whether to go on.
  bool take_signal() const;
  static bool take_keys(std::vector<Key>& keys);

  bool unicode_;
  bool colours_ = false;
  bool has_screen_ = false;
  sigset_t earlier_mask_{};
  Fd signals_;
  Fd standard_error_;
};

}  // namespace rocport::cli
