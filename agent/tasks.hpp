#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace rocport::agent {

// The agent's jobs fail one by one and are tried again, for ever. Safe from any thread.
class Tasks {
 public:
  // Whether `work` threw nothing. A trouble is logged when it starts, when it changes and when it ends.
  bool attempt(const std::string& task, const std::function<void()>& work);

  // The same for work that was done elsewhere. `trouble` is empty if it went well.
  bool report(const std::string& task, const std::string& trouble);

  // A task whose work does not return, as when a file hangs, fails for as long as that lasts.
  void note_stall(const std::string& task, bool stalled);
  std::vector<std::string> stalled() const;

  // Whether each task's last attempt went well. A task that this node never needed is not listed.
  std::map<std::string, bool> outcomes() const;

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string> troubles_;
  std::set<std::string> stalled_;
};

}  // namespace rocport::agent
