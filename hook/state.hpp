#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>

namespace rocport::hook {

// What the runtime tells a hook on standard input.
struct OciState {
  std::string id;
  pid_t pid = 0;
  std::string bundle;
  // Only crun adds the key "root".
  bool from_crun = false;
};

OciState parse_state(std::string_view text);

}  // namespace rocport::hook
