#pragma once

#include <fmt/core.h>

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

// As notices and the log name it.
inline std::string container_text(const Holder& holder) {
  return holder.pod.empty() ? "container " + holder.container
                            : fmt::format("container {} of pod {}", holder.container, holder.qualified_pod());
}

}  // namespace rocport::agent
