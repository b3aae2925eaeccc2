#pragma once

#include "core/sys/command_line.hpp"

namespace rocport::cli {

// Each file of this folder defines one command of `rocport`, and registers it with one constant of this type.
struct CommandRegistration {
  CommandRegistration(const char* name, const char* help, void (*define)(Command&));
};

}  // namespace rocport::cli
