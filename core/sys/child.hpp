#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

// Work in a forked child that starts no program. A call into a hung mount cannot be interrupted, and dropped powers
// cannot be had back; a child can be left behind.
namespace rocport::inline core {

// Tells the parent what the child is about to touch, and so that it is still alive.
using Progress = std::function<void(std::string_view place)>;

struct ChildAnswer {
  std::string text;
  // Something large, kept apart because each copy of it costs a page fault for every 4 KiB.
  std::string attachment;
};

struct ChildResult {
  // Nothing if the child stalled.
  std::optional<ChildAnswer> answer;
  std::string last_place;
};

// Gives up once the child has shown no progress for `patience`. It then dies with us, and holds none of our output
// meanwhile. With no patience given it is waited for, and keeps our output. An error that `work` throws is thrown
// again.
ChildResult run_in_child(std::optional<std::chrono::seconds> patience,
                         const std::function<ChildAnswer(const Progress&)>& work);

}  // namespace rocport::core
