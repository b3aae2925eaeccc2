#pragma once

#include "core/sys/json.hpp"

namespace rocport::kube {

// Of an init container: whether it runs on beside the pod's others. Any other ends before they start.
inline bool is_sidecar(const Json& container) {
  return text_member(container, "restartPolicy") == "Always";
}

}  // namespace rocport::kube
