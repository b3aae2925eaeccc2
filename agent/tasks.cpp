#include "agent/tasks.hpp"

#include "core/sys/output.hpp"

namespace rocport::agent {

bool Tasks::attempt(const std::string& task, const std::function<void()>& work) {
  std::string trouble;
  try {
    work();
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  return report(task, trouble);
}

bool Tasks::report(const std::string& task, const std::string& trouble) {
  const std::scoped_lock lock(mutex_);
  std::string& last = troubles_[task];
  if (trouble != last) log_event("{}: {}", task, trouble.empty() ? "working again" : trouble);
  last = trouble;
  return trouble.empty();
}

void Tasks::note_stall(const std::string& task, bool stalled) {
  const std::scoped_lock lock(mutex_);
  if (stalled && stalled_.insert(task).second) log_event("{}: stalled, as on a file that hangs", task);
  if (!stalled && stalled_.erase(task) != 0) log_event("{}: no longer stalled", task);
}

std::vector<std::string> Tasks::stalled() const {
  const std::scoped_lock lock(mutex_);
  return {stalled_.begin(), stalled_.end()};
}

std::map<std::string, bool> Tasks::outcomes() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, bool> outcomes;
  for (const auto& [task, trouble] : troubles_) outcomes[task] = trouble.empty();
  for (const std::string& task : stalled_) outcomes[task] = false;
  return outcomes;
}

}  // namespace rocport::agent
