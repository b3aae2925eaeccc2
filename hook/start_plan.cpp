#include "hook/start_plan.hpp"

#include "core/sys/error.hpp"

namespace rocport::hook {

void StartPlan::add_notes(const std::vector<std::string>& notes) {
  report.notes.insert(report.notes.end(), notes.begin(), notes.end());
}

void StartPlan::add_trouble(const std::string& text, bool is_fatal) {
  if (is_fatal) throw Error(text);
  report.notes.push_back(text);
  log_note(container_id, text);
}

bool StartPlan::try_for_nodes(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    add_trouble(error.what(), insists_on_nodes);
    return false;
  }
}

bool StartPlan::try_for_rocm(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (insists_on_rocm) throw;
    report.rocm = fmt::format("none: {}", error.what());
    log_note(container_id, fmt::format("starting with the devices alone: {}", error.what()));
    return false;
  }
}

bool StartPlan::try_for_all(const std::function<void()>& step) const {
  try {
    step();
    return true;
  } catch (const Error& error) {
    if (insists_on_nodes || insists_on_rocm) throw;
    log_note(container_id, fmt::format("left as the engine made it: {}", error.what()));
    return false;
  }
}

}  // namespace rocport::hook
