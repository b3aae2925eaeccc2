#pragma once

#include <string>

#include "core/holdings/assignment.hpp"

namespace rocport::agent {

// An event on a holder's pod, or with no pod on the Node.
struct Notice {
  Holder holder;
  std::string name_prefix;
  std::string reason;
  std::string message;
  bool is_warning = true;
};

}  // namespace rocport::agent
