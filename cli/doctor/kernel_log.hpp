#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rocport::cli {

// The messages of /dev/kmsg, oldest first, or the lines of a plain file in its place. Nothing if it cannot be read.
std::optional<std::vector<std::string>> read_kernel_log(const std::string& path);

}  // namespace rocport::cli
