#include "core/sys/files.hpp"

#include <dirent.h>
#include <libgen.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <memory>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

std::string read_file(const std::string& path, std::size_t limit) {
  std::optional<std::string> bytes = read_file_if_present(path, limit);
  if (!bytes) fail_errno("cannot open {}", printable(path));
  return std::move(*bytes);
}

std::optional<std::string> read_file_if_present(const std::string& path, std::size_t limit) {
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file) fail_errno("cannot open {}", printable(path));
  // Only the open must not block: a pipe that has a writer, as from `<(command)`, is read to its end.
  fcntl(file.get(), F_SETFL, 0);
  return read_all(file.get(), limit, path);
}

std::optional<std::string> read_attribute(const std::string& path, int directory) {
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY, directory);
  if (!file) return std::nullopt;
  // The kernel hands over an attribute, at most a page, in one read.
  std::array<char, 8192> buffer;
  const ssize_t count = read(file.get(), buffer.data(), buffer.size());
  if (count < 0) return std::nullopt;
  return std::string(trim({buffer.data(), static_cast<std::size_t>(count)}));
}

bool visit_directory(const std::string& path, int directory, const std::function<void(std::string_view)>& visit,
                     std::size_t most) {
  // std::filesystem cannot start from a descriptor.
  const int descriptor = openat(directory, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0 && (errno == ENOENT || errno == ENOTDIR)) return true;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(descriptor < 0 ? nullptr : fdopendir(descriptor), closedir);
  if (!folder) fail_errno("cannot list {}", printable(path));
  errno = 0;
  for (const dirent* entry = nullptr; (entry = readdir(folder.get())) != nullptr; errno = 0) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    if (most-- == 0) return false;
    visit(name);
  }
  if (errno != 0) fail_errno("cannot list {}", printable(path));
  return true;
}

std::vector<std::string> list_directory(const std::string& path, int directory) {
  std::vector<std::string> names;
  visit_directory(path, directory, [&](std::string_view name) { names.emplace_back(name); });
  std::ranges::sort(names);
  return names;
}

std::optional<struct stat> status_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return status;
}

std::optional<std::string> read_link(const std::string& path, int directory) {
  std::array<char, PATH_MAX> target;
  const ssize_t length = readlinkat(directory, path.c_str(), target.data(), target.size());
  if (length < 0) return std::nullopt;
  return std::string(target.data(), length);
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (realpath(path.c_str(), resolved.data()) == nullptr) return std::nullopt;
  return resolved.data();
}

bool same_path(const std::string& one, const std::string& other) {
  return real_path(one).value_or(one) == real_path(other).value_or(other);
}

void make_directories(const std::string& path, mode_t mode) {
  if (status_of(path)) return;
  if (errno == ENOENT && parent_of(path) != path) make_directories(parent_of(path));
  if (mkdir(path.c_str(), mode) == 0 ? chmod(path.c_str(), mode) != 0 : errno != EEXIST) {
    fail_errno("cannot create {}", printable(path));
  }
}

void remove_file(const std::string& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_errno("cannot remove {}", printable(path));
}

std::string parent_of(std::string_view path) {
  // With one more letter, the parent of "a/" is "a".
  return dirname(std::string(path).append("x").data());
}

std::string clean_path(std::string_view path) {
  // A folder keeps its last slash, so each path is made one, and loses it again.
  return parent_of(std::filesystem::path("/./" + std::string(path) + "/").lexically_normal().native());
}

bool is_within(std::string_view path, std::string_view folder) {
  return folder == "/" || (path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/'));
}

std::string sibling_program(std::string_view name) {
  const std::optional<std::string> self = read_link("/proc/self/exe");
  if (!self) fail_errno("cannot find rocport's own folder through /proc/self/exe");
  return parent_of(*self) + "/" + std::string(name);
}

}  // namespace rocport::core
