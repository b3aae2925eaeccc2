#pragma once

#include <string>
#include <string_view>

#include "core/sys/fd.hpp"

namespace rocport::inline core {

struct WriteOptions {
  mode_t mode = 0644;
  // An existing file keeps its owner and mode; `mode` is then for a new file only.
  bool keep_attributes = true;
  // Flush to the disk. Needless for files that a reboot discards anyway.
  bool durable = true;
  // If false, a file that someone else has put there meanwhile stays.
  bool replace = true;
};

// Readers see the old bytes or the new ones, never a part, even if we are killed or the disk is full.
// A symbolic link stays a link: the file that it points to is replaced.
void write_atomically(const std::string& path, std::string_view bytes, const WriteOptions& options = {});

// The same for one name in an open folder. This one replaces a link rather than follow it.
void write_atomically(const Fd& folder, const std::string& name, std::string_view bytes, const WriteOptions& options);

// Puts a symbolic link in the place of `name`, in one step.
void link_atomically(const Fd& folder, const std::string& name, const std::string& target);

// The same with another name for `file`.
void hard_link_atomically(const Fd& file, const Fd& folder, const std::string& name);

}  // namespace rocport::core
