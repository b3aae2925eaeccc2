#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/sys/fd.hpp"

namespace rocport::hook {

constexpr std::size_t kLargestImageFile = 16 * kMiB;

// Both take an O_PATH descriptor, give nothing for an empty one, and refuse all but an ordinary file.
Fd open_image_file(const Fd& found, const std::string& path);
std::optional<std::string> read_image_file(const Fd& found, const std::string& path);

struct ImageListing {
  // Sorted.
  std::vector<std::string> names;
  bool whole = true;
};

// Those that are `wanted` of its first `most` names; none unless the O_PATH descriptor is of an ordinary folder that
// can be read.
ImageListing list_image_folder(const Fd& found, std::size_t most,
                               const std::function<bool(std::string_view)>& wanted = nullptr);

// Reads the container's root. A tenant chose all of it, so every path resolves inside the root, and a file's type is
// checked on its descriptor before it is opened.
class Image {
 public:
  explicit Image(Fd root) : root_(std::move(root)) {}

  const Fd& root() const { return root_; }

  // An O_PATH descriptor; empty if there is no such file. A loop of links is an error.
  Fd find(const std::string& path) const;

  Fd open_if_present(const std::string& path) const { return open_image_file(find(path), path); }
  std::optional<std::string> read_if_present(const std::string& path) const {
    return read_image_file(find(path), path);
  }

 private:
  Fd root_;
};

}  // namespace rocport::hook
