#include "core/start/runtime_log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::inline core {

void write_runtime_log(const RuntimeCall& call, std::string_view level, std::string_view message) {
  const Fd log = try_open(call.log_file, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK, AT_FDCWD, 0644);
  if (!log) return;
  const std::string text = dump_json("rocport: " + printable(message));
  const std::string line =
      call.json_log ? fmt::format("{{\"level\":\"{}\",\"msg\":{},\"time\":\"{}\"}}\n", level, text, utc_now())
                    : fmt::format("time=\"{}\" level={} msg={}\n", utc_now(), level, text);
  [[maybe_unused]] const ssize_t written = write(log.get(), line.data(), line.size());
}

}  // namespace rocport::core
