#include "cli/doctor/kernel_log.hpp"

#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {

std::optional<std::vector<std::string>> read_kernel_log(const std::string& path) {
  const Fd log = try_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!log) return std::nullopt;
  std::string text;
  // The device gives one whole record for each read, and EAGAIN after the last.
  std::array<char, 8192> buffer;
  while (text.size() < 64 * kMiB) {
    const ssize_t count = read(log.get(), buffer.data(), buffer.size());
    // Newer records have taken the place of the next one.
    if (count < 0 && errno == EPIPE) continue;
    if (count <= 0) break;
    text.append(buffer.data(), count);
  }
  // No kernel is silent: this is /dev/null, as in many containers.
  if (text.empty()) return std::nullopt;
  std::vector<std::string> messages;
  for (std::string_view line : split(text, '\n')) {
    // A record is "level,number,time,flags;message", and then indented keys.
    const std::size_t end = line.find(';');
    if (end != std::string_view::npos && parse_number(line.substr(0, line.find(',')))) line.remove_prefix(end + 1);
    if (!line.empty() && !line.starts_with(' ')) messages.emplace_back(line);
  }
  return messages;
}

}  // namespace rocport::cli
