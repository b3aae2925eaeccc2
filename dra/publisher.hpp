#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "core/sys/fd.hpp"
#include "dra/devices.hpp"
#include "dra/options.hpp"

namespace rocport::dra {

struct Publication {
  // In one line: what is on offer, or why it cannot be published.
  std::string summary = "The ResourceSlices are not published yet";
  bool is_good = false;
  // As in Offer.
  std::set<std::string> awaited;
};

// Keeps the node's ResourceSlices, on a thread of its own, so that no wait for the API server holds up the kubelet.
// It watches them, since the kubelet deletes them whenever it starts.
class Publisher {
 public:
  // Of several drivers on a node, only the one that has locked `lock_path` writes.
  Publisher(std::string node_name, std::string lock_path, AccessReader read_access);
  ~Publisher();

  // Null removes the slices, once, and leaves them to others from then on.
  void desire(std::shared_ptr<const NodeState> state);
  Publication outcome() const;

 private:
  struct Link;
  struct Work {
    std::shared_ptr<const NodeState> state;
    bool is_due = false;
    // The stored slices may differ from what was written, and the server from the one that was probed.
    bool slices_changed = false;
    bool server_failed = false;
  };

  void run();
  Publication attempt(const Work& work);
  void follow_credentials();
  void notice(bool Work::*news);

  const std::string node_name_;
  const std::string lock_path_;
  const AccessReader read_access_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  Work work_;
  bool has_desire_ = false;
  bool stopping_ = false;
  Publication outcome_;
  // Only the thread changes these, and the first with the mutex held.
  std::unique_ptr<Link> link_;
  Fd lock_;
  std::set<std::string> notes_;
  std::thread thread_;
};

}  // namespace rocport::dra
