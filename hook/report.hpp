#pragma once

#include <string_view>

#include "core/grant/grant.hpp"

namespace rocport::hook {

// What the container is told. An empty part is left out.
struct Report {
  std::string nodes;
  std::string rocm;
  std::vector<std::string> notes;
};

// One line for each fact, with no control character in it.
std::string report_text(const Grant& grant, const Report& report);

// Runtimes discard what a hook prints when it succeeds, so a note also goes to the system log.
void log_note(std::string_view container_id, std::string_view message);

// The same, and makes sure that the person who started the container sees it.
void log_refusal(std::string_view container_id, std::string_view message);

}  // namespace rocport::hook
