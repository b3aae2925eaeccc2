#pragma once

#include <optional>
#include <string>

#include "hook/image.hpp"

// Only for Phase::image_reader.
namespace rocport::hook {

constexpr std::size_t kLargestImageFile = 16 * kMiB;

// Both take an O_PATH descriptor, give nothing for an empty one, and refuse all but an ordinary file before opening it.
Fd open_image_file(const Fd& found, const std::string& path);
std::optional<std::string> read_image_file(const Fd& found, const std::string& path);

}  // namespace rocport::hook
