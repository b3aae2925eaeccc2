#pragma once

#include <chrono>
#include <string>

#include "core/sys/fd.hpp"

namespace rocport::inline core {

// Locks a file that only its owner can open, until the descriptor closes. A lock that is still held after `patience`
// is an error that names its holder.
Fd lock_file(const std::string& path, std::chrono::seconds patience);
Fd lock_open_file(Fd lock, const std::string& path, std::chrono::seconds patience);

}  // namespace rocport::core
