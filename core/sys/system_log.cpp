#include "core/sys/system_log.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

// syslog(3) would wait for a stalled log daemon, and the container with it.
void send_to_system_log(int level, std::string_view program, std::string_view container_id, std::string_view message) {
  const std::string about = container_id.empty() ? "" : fmt::format("container {}: ", container_id.substr(0, 64));
  const std::string line =
      fmt::format("<{}>{}: {}{}", LOG_DAEMON | level, program, printable(about), printable(message));
  const sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "/dev/log"};
  const Fd log(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sendto(log.get(), line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address),
         sizeof address);
}

}  // namespace rocport::core
