#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/sys/fd.hpp"

// Host files by name. Paths inside an image never come here: see core/sys/root.hpp.
namespace rocport::inline core {

// Neither waits on a FIFO. The second returns nothing only when the file does not exist.
std::string read_file(const std::string& path, std::size_t limit);
std::optional<std::string> read_file_if_present(const std::string& path, std::size_t limit);

// A sysfs or procfs value, trimmed. Nothing, with errno set, if it cannot be read for any reason.
std::optional<std::string> read_attribute(const std::string& path, int directory = AT_FDCWD);

// Sorted names, without "." and "..". Empty if the folder does not exist.
std::vector<std::string> list_directory(const std::string& path, int directory = AT_FDCWD);
// The same names, in no order. Returns false if it stopped after `most`.
bool visit_directory(const std::string& path, int directory, const std::function<void(std::string_view)>& visit,
                     std::size_t most = SIZE_MAX);

std::optional<struct stat> status_of(const std::string& path);
std::optional<std::string> read_link(const std::string& path, int directory = AT_FDCWD);
std::optional<std::string> real_path(const std::string& path);
// Whether both lead to one place. A path that does not exist is taken as it is written.
bool same_path(const std::string& one, const std::string& other);

// New folders get exactly `mode`, whatever the umask, which create_directories() would apply.
void make_directories(const std::string& path, mode_t mode = 0755);

// One that is gone already is no error.
void remove_file(const std::string& path);

std::string parent_of(std::string_view path);
inline std::string_view last_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}
inline std::string base_name(std::string_view path) {
  return std::string(last_name(path));
}

// Resolves ".", ".." and doubled slashes by text alone, against "/".
std::string clean_path(std::string_view path);

// Whether clean `path` is `folder` or lies below it.
bool is_within(std::string_view path, std::string_view folder);

// The absolute path of another of our programs, which all live in one folder.
std::string sibling_program(std::string_view name);

}  // namespace rocport::core
