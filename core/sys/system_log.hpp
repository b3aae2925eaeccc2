#pragma once

#include <syslog.h>

#include <string_view>

namespace rocport::inline core {

// One line under the tag `program`, made printable. It is lost if no log daemon takes it at once.
void send_to_system_log(int level, std::string_view program, std::string_view container_id, std::string_view message);

}  // namespace rocport::core
