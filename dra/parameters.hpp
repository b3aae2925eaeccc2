#pragma once

#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

namespace rocport::dra {

// Empty where neither the class nor the claim says.
struct Parameters {
  std::string rocm;
  std::string group;

  bool operator==(const Parameters&) const = default;
};

// From an allocation's `devices.config`, in which the class's entries come first. For each key the last entry that is
// for `request` wins. The API server checks none of it, so any entry of ours that makes no sense is an error.
Parameters parameters_for(const Json& config, std::string_view request);

}  // namespace rocport::dra
