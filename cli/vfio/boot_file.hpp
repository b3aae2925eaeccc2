#pragma once

#include <unistd.h>

#include <optional>
#include <string>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::cli {

// A file under /etc that says what to do with the cards at the next boot.
struct BootFile {
  std::string path;
  // Nothing for no file.
  std::optional<std::string> text;
};

// Writes it, or removes one that is there.
inline void put_boot_file(const BootFile& file) {
  if (file.text) {
    make_directories(parent_of(file.path));
    write_atomically(file.path, *file.text);
  } else if (unlink(file.path.c_str()) != 0) {
    fail_errno("cannot remove {}", file.path);
  }
}

}  // namespace rocport::cli
