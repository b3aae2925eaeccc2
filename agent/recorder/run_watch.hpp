#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/recorder/tracker.hpp"
#include "core/sys/fd.hpp"

namespace rocport::agent {

// Shows a Tracker the holding files and their processes. The folders and /proc are the truth; inotify and pidfds only
// say when to look, so without them a look each second still gives the right result to the second.
class RunWatch {
 public:
  explicit RunWatch(HostPaths paths);

  // Returns when a holding file appears, a holder ends, `wake` is readable, or the time is up.
  void wait(const Fd& wake, int milliseconds);

  void look(Tracker& tracker, Instant now);

  void remove_files(const std::set<std::string>& runs) const;
  // False once a holding file has been met that cannot be booked.
  bool sees_all() const { return refused_.empty(); }

 private:
  bool follow(const std::string& name, const HoldingKey& key, const std::string& boot_id);
  void take_file(Tracker& tracker, const std::string& folder, const std::string& name, const HoldingKey& key);

  HostPaths paths_;
  std::string pid_namespace_;
  Fd inotify_;
  // By run. Empty once it has fired, or where the kernel gives none.
  std::map<std::string, Fd> pidfds_;
  // Files that we cannot use. They are logged once, left where they are, and tried again at each look.
  std::set<std::string> refused_;
};

}  // namespace rocport::agent
