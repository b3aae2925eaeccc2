#include "core/sys/error.hpp"

#include <system_error>

namespace rocport::inline core {

void throw_error(int code, fmt::string_view format, fmt::format_args arguments) {
  std::string message = fmt::vformat(format, arguments);
  if (code != 0) message += ": " + std::generic_category().message(code);
  throw Error(message, code);
}

}  // namespace rocport::core
