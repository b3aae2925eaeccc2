#pragma once

#include <string>
#include <vector>

#include "cdi/writer.hpp"

namespace rocport::cdi {

struct SpecFault {
  std::string text;
  std::string remedy;
  // False for a file that is outranked today, and would take over without ours.
  bool harms_now = true;
};

// rocport's spec in the highest-ranking of these folders that has one; else the default path.
std::string installed_cdi_spec(const std::vector<std::string>& folders);

// How the spec at `path` differs from the wanted one, and which other files claim names of our kind.
// A spec outside `folders` is compared with its own folder alone.
std::vector<SpecFault> validate_cdi_spec(const std::string& path, const WantedSpec& wanted,
                                         const std::vector<std::string>& folders);

}  // namespace rocport::cdi
