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

// How the spec at `path` differs from the wanted one, and which other files claim names of our kind.
// A spec outside the standard folders is compared with its own folder alone.
std::vector<SpecFault> validate_cdi_spec(const std::string& path, const WantedSpec& wanted);

}  // namespace rocport::cdi
