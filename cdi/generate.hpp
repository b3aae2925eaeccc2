#pragma once

#include <optional>
#include <string>

#include "core/host/paths.hpp"

namespace rocport::cdi {

struct WantedSpec {
  // Nothing if the host has no GPU to name.
  std::optional<std::string> text;
  std::string why_none;
};

// The spec that this host should have now. GPUs that exist but cannot be read are an error, not an empty host.
WantedSpec wanted_cdi_spec(const HostPaths& paths, const std::string& hook_path);

// Writes the spec, or with none wanted removes the one that rocport wrote. Returns a line that says what was done.
std::string apply_cdi_spec(const std::string& path, const WantedSpec& wanted);

}  // namespace rocport::cdi
