#include "core/start/unserved.hpp"

#include "core/start/runtime_call.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {

std::string_view why_unserved(const std::vector<std::string_view>& command) {
  if (command.empty()) return "";
  const std::string program = base_name(command.front());
  if (program.starts_with("runsc")) {
    return "gVisor gives the container a kernel of its own, which does not pass /dev/kfd on; run it with runc or crun";
  }
  if (starts_with_any(program, {"containerd-shim-kata", "kata-runtime"})) {
    return "Kata runs the container in a virtual machine, which cannot use the host's /dev/kfd; hand it a whole GPU "
           "with `rocport vfio`, or run it with runc or crun";
  }
  return parse_runtime_call({command.begin() + 1, command.end()}).restores ? kNoRestore : "";
}

}  // namespace rocport::core
