#pragma once

#include <string>
#include <tuple>
#include <vector>

namespace rocport::inline core {

struct SpecMount {
  std::string destination;
  std::string source;
  bool is_bind = false;
  bool is_tmpfs = false;

  static auto fields(auto& self) { return std::tie(self.destination, self.source, self.is_bind, self.is_tmpfs); }
};

// The last mount that the spec makes at this path under /dev or above it, unless that is /dev's own tmpfs. Null for
// none.
const SpecMount* mount_over(const std::vector<SpecMount>& mounts, std::string_view path);

}  // namespace rocport::core
