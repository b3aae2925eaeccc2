#pragma once

#include <chrono>
#include <string>

#include "core/sys/fd.hpp"

namespace rocport::inline core {

// Locks a file that only its owner can open, until the descriptor closes. A lock that is still held after `patience`
// is an error that names its holder.
Fd lock_file(const std::string& path, std::chrono::seconds patience);
Fd lock_open_file(Fd lock, const std::string& path, std::chrono::seconds patience);

// A file that counts for as long as its maker lives. Only root can take its write lock, and anyone can ask whether
// there is one. It is a new file, which nobody else can open and lock first; empty if another program was quicker.
Fd create_held(const std::string& path);
// Empty if the file is missing, or its maker has ended.
Fd open_if_held(const std::string& path);

}  // namespace rocport::core
