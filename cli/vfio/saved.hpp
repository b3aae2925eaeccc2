#pragma once

#include <map>
#include <string>

#include "core/host/paths.hpp"

// The GPUs that go to vfio-pci at each boot: one line for each, as "0000:3d:00.0 1002:740f".
namespace rocport::cli {

// By address. The id keeps us from taking another device after the bus has been renumbered.
using SavedGpus = std::map<std::string, std::string>;

// A missing file is an empty list; a bad line is an error that names it.
SavedGpus read_saved_gpus(const HostPaths& paths);

// Writes only what has changed. An empty list removes the file.
void write_saved_gpus(const HostPaths& paths, const SavedGpus& gpus);

}  // namespace rocport::cli
