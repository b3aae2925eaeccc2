#pragma once

#include <string>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"

namespace rocport::inline core {

// One of an engine's own records. Empty unless it is an ordinary, readable file within `limit`: a start does without
// it rather than wait or fail.
inline std::string read_engine_file(const std::string& path, std::size_t limit) {
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return "";
  try {
    const struct stat status = status_of(file);
    return S_ISREG(status.st_mode) && std::cmp_less_equal(status.st_size, limit) ? read_all(file.get(), limit, path)
                                                                                 : "";
  } catch (const Error&) {
    return "";
  }
}

}  // namespace rocport::core
