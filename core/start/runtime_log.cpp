#include "core/start/runtime_log.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::inline core {

void RuntimeLog::write(std::string_view level, std::string_view message) const {
  if (!file_) return;
  const std::string text = dump_json("rocport: " + printable(message));
  const std::string line =
      as_json_ ? fmt::format("{{\"level\":\"{}\",\"msg\":{},\"time\":\"{}\"}}\n", level, text, utc_now())
               : fmt::format("time=\"{}\" level={} msg={}\n", utc_now(), level, text);
  [[maybe_unused]] const ssize_t written = ::write(file_.get(), line.data(), line.size());
}

}  // namespace rocport::core
