#pragma once

#include "core/start/runtime_call.hpp"

namespace rocport::inline core {

// Appends to the --log file as runc would: that is where engines look for the message.
void write_runtime_log(const RuntimeCall& call, std::string_view level, std::string_view message);

}  // namespace rocport::core
