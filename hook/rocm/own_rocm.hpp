#pragma once

#include "core/grant/container.hpp"
#include "hook/image.hpp"

namespace rocport::hook {

// What an image has of ROCm outside its loader's path.
struct OwnRocm {
  // The first sign of a whole one; empty for none.
  std::string path;
  // A Python package brings its own libamd_smi.so.
  bool has_smi = false;
  // The search met one of its limits.
  bool cut_short = false;
};

// Looks where programs keep one: /opt/rocm, Python's site folders, virtual and conda environments, and an application's
// own folders. The spec's variables, program and working folder lead the way. The work is bounded whatever the image
// holds, and only names are read, besides the headers of the program. If they lead to none, `is_worth_a_sweep` says
// whether to try the places that the spec does not point to.
OwnRocm find_own_rocm(const Image& image, const Container& container, const std::function<bool()>& is_worth_a_sweep);

// The absolute folders of the container's PATH, or of the usual one if it has none.
std::vector<std::string> program_folders(const Container& container);

}  // namespace rocport::hook
