#include "core/start/start_settings.hpp"

#include <unistd.h>

#include "core/start/access.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::inline core {
namespace {

std::string copy_of_root(const HostPaths& paths) {
  return paths.state + "/last-settings.toml";
}

// The owner of a rootless engine cannot renew root's copy, and keeps one for the session.
std::string copy_of_user(const HostPaths& paths) {
  return fmt::format("/run/user/{}/rocport/last-settings.toml", own_uid_map(paths).outside(geteuid()).value_or(0));
}

bool keep_copy(const std::string& path, const std::string& text) {
  try {
    if (read_file_if_present(path, kLargestSettings) == text) return true;
    if (mkdir(parent_of(path).c_str(), 0755) != 0 && errno != EEXIST) return false;
    write_atomically(path, text, {.keep_attributes = false});
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<Settings> read_copy(const std::string& path) {
  try {
    return parse_settings(read_file(path, kLargestSettings), path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

StartSettings read_start_settings(const HostPaths& paths) {
  std::string text;
  try {
    text = read_file_if_present(paths.settings, kLargestSettings).value_or("");
    StartSettings result{text.empty() ? Settings() : parse_settings(text, paths.settings)};
    if (!keep_copy(copy_of_root(paths), text) && is_rootless(paths)) keep_copy(copy_of_user(paths), text);
    return result;
  } catch (const Error& error) {
    std::optional<Settings> last = is_rootless(paths) ? read_copy(copy_of_user(paths)) : std::nullopt;
    if (!last) last = read_copy(copy_of_root(paths));
    StartSettings result{last.value_or(Settings()), error.what(), last.has_value()};
    if (std::string runtime = salvage_runtime(text); !runtime.empty()) result.settings.runtime = std::move(runtime);
    return result;
  }
}

}  // namespace rocport::core
