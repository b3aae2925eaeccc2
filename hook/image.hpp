#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/sys/fd.hpp"

namespace rocport::hook {

// The runtime has not masked /proc and /sys yet, and we would read them as the host's root.
bool is_kernels(const Fd& found);

struct ImageListing {
  // Sorted.
  std::vector<std::string> names;
  bool whole = true;
};

// Those that are `wanted` of its first `most` names; none unless the O_PATH descriptor is of an ordinary folder that
// can be read.
ImageListing list_image_folder(const Fd& found, std::size_t most,
                               const std::function<bool(std::string_view)>& wanted = nullptr);

// The container's root. A tenant chose all of it, so every path resolves inside it. Nothing here opens a file.
class Image {
 public:
  explicit Image(Fd root) : root_(std::move(root)) {}

  const Fd& root() const { return root_; }

  // An O_PATH descriptor; empty if there is no such file. A loop of links is an error.
  Fd find(const std::string& path) const;

 private:
  Fd root_;
};

}  // namespace rocport::hook
