#pragma once

#include <map>
#include <string>
#include <string_view>

#include "core/host/paths.hpp"

// The compute modes that are set again at each boot, since the driver forgets them.
namespace rocport::cli {

struct KeptMode {
  // As "1002:74a1". It keeps us from splitting another card after the bus has been renumbered.
  std::string device;
  std::string mode;

  bool operator==(const KeptMode&) const = default;
};

// By PCI address.
using KeptModes = std::map<std::string, KeptMode>;

// A bad entry is an error that names its line.
KeptModes parse_kept_modes(std::string_view text, std::string_view name);

// A missing file keeps none.
KeptModes read_kept_modes(const HostPaths& paths);

// Writes only what has changed. With none, it removes the file.
void write_kept_modes(const HostPaths& paths, const KeptModes& modes);

}  // namespace rocport::cli
