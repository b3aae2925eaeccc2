#include "node/tasks.hpp"

#include "core/sys/output.hpp"

namespace rocport::node {

bool Tasks::attempt(const std::string& task, const std::function<void()>& work) {
  std::string trouble;
  try {
    work();
  } catch (const std::exception& error) {
    trouble = error.what();
  }
  const std::scoped_lock lock(mutex_);
  std::string& last = troubles_[task];
  if (trouble != last) log_event("{}: {}", task, trouble.empty() ? "working again" : trouble);
  last = trouble;
  return trouble.empty();
}

std::map<std::string, bool> Tasks::outcomes() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, bool> outcomes;
  for (const auto& [task, trouble] : troubles_) outcomes[task] = trouble.empty();
  return outcomes;
}

}  // namespace rocport::node
