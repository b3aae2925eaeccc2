#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/start/runtime_log.hpp"

namespace rocport::hook {

// What the container is told. An empty part is left out.
struct Report {
  std::vector<std::string> gpus;
  std::string nodes;
  std::string rocm;
  std::vector<std::string> notes;

  static auto fields(auto& self) { return std::tie(self.gpus, self.nodes, self.rocm, self.notes); }
};

// One line for each fact, with no control character in it.
std::string report_text(const Report& report);

// Runtimes discard what a hook prints when it succeeds, so a note also goes to the system log.
void log_note(std::string_view container_id, std::string_view message);

// crun sends a hook's output to /dev/null, and reports only the exit status. Engines read crun's own standard error and
// log file.
class RuntimeOutput {
 public:
  // Takes hold of those two, if we are silenced. That needs the power to trace, and the host's paths.
  void open();
  // Logs it, and makes sure that the person who started the container sees it.
  void tell_refusal(std::string_view container_id, std::string_view message);

 private:
  bool opened_ = false;
  Fd errors_;
  std::optional<RuntimeLog> log_;
};

}  // namespace rocport::hook
