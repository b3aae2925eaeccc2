#pragma once

#include <string>

namespace rocport::burn {

enum class Outcome { passed, wrong, hung, crashed, failed, interrupted };

struct Ending {
  Outcome outcome = Outcome::failed;
  // Empty after a pass.
  std::string problem;
};

}  // namespace rocport::burn
