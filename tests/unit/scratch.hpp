#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport {

// A folder that is removed with the test.
class Scratch {
 public:
  Scratch() : Scratch("/tmp") {}
  explicit Scratch(const std::string& parent) : root_(parent + "/rocport-test-XXXXXX") {
    if (mkdtemp(root_.data()) == nullptr) fail_errno("cannot make {}", root_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }

  std::string path(const std::string& name = "") const { return name.empty() ? root_ : root_ + "/" + name; }

  // Both create the folders on the way, and return the path.
  std::string write(const std::string& name, std::string_view bytes) const {
    make_directories(parent_of(path(name)));
    write_atomically(path(name), bytes, {.durable = false});
    return path(name);
  }
  std::string link(const std::string& name, const std::string& target) const {
    make_directories(parent_of(path(name)));
    std::filesystem::create_symlink(target, path(name));
    return path(name);
  }

 private:
  std::string root_;
};

}  // namespace rocport
