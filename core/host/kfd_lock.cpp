#include "core/host/kfd_lock.hpp"

#include <cerrno>
#include <thread>

#include "core/sys/child.hpp"
#include "core/sys/fd.hpp"

namespace rocport::inline core {

// In a child, since KFD counts a process as its user until it ends, whatever it closes.
bool kfd_is_locked(const HostPaths& paths, std::chrono::milliseconds patience) {
  const ChildResult result = run_in_child(std::chrono::seconds(10), [&](const Progress& progress) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    while (!try_open(paths.kfd_node(), O_RDWR) && (errno == EINVAL || errno == EAGAIN)) {
      if (std::chrono::steady_clock::now() >= deadline) return ChildAnswer{"locked"};
      progress(paths.kfd_node());
      std::this_thread::sleep_for(std::chrono::milliseconds(250));
    }
    return ChildAnswer{};
  });
  return result.answer && !result.answer->text.empty();
}

}  // namespace rocport::core
