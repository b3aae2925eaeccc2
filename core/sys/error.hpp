#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <stdexcept>
#include <string>

namespace rocport::inline core {

// The project's one way to fail. A message names the object, the cause and, where there is one, the remedy.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, int code = 0) : std::runtime_error(message), code_(code) {}

  // The errno behind the failure, or 0.
  int code() const { return code_; }

 private:
  int code_;
};

// A command line that makes no sense: exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

[[noreturn]] void throw_error(int code, fmt::string_view format, fmt::format_args arguments);

template <typename... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(0, format, fmt::make_format_args(arguments...));
}

// Appends the text of the present errno.
template <typename... Arguments>
[[noreturn]] void fail_errno(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw_error(errno, format, fmt::make_format_args(arguments...));
}

}  // namespace rocport::core
