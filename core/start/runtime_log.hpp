#pragma once

#include "core/start/runtime_call.hpp"
#include "core/sys/fd.hpp"

namespace rocport::inline core {

// The runtime's --log file, where engines look for a message. If it cannot be opened, nothing is written.
class RuntimeLog {
 public:
  RuntimeLog(const RuntimeCall& call, int more_flags)
      : file_(try_open(call.log_file, O_WRONLY | O_APPEND | O_NONBLOCK | more_flags, AT_FDCWD, 0644)),
        as_json_(call.json_log) {}

  // As runc would.
  void write(std::string_view level, std::string_view message) const;

 private:
  Fd file_;
  bool as_json_;
};

}  // namespace rocport::core
