#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "kube/api/client.hpp"

namespace rocport::kube {

// Any kind of object, and what to do with them. The functions run on the informer's thread.
struct Collection {
  // For the log, as "nodes".
  std::string name;
  std::string path;
  std::function<void(const Json& object, bool deleted)> on_change;
  // Around each full list. Whatever was not passed on between the two is gone.
  std::function<void()> before_list;
  std::function<void()> after_list;
  // Its user does without it if RBAC says no, so that is logged once and seldom tried again.
  bool dispensable = false;
  // If set, called each time that a list or watch has failed.
  std::function<void()> after_failure;
};

// Follows a collection on a thread of its own: it lists, watches from there, and lists again after `resync` or when the
// server no longer has the changes in between. Its end stops `api`.
class Informer {
 public:
  Informer(ApiClient& api, Collection collection, std::chrono::seconds resync)
      : api_(api), collection_(std::move(collection)), resync_(resync) {}
  ~Informer() { api_.stop(); }

  // Whether the collection has been listed in full.
  bool has_synced() const { return synced_; }
  // Whether that has been done, or has failed.
  bool has_tried() const { return synced_ || failed_; }

 private:
  void follow();

  ApiClient& api_;
  const Collection collection_;
  const std::chrono::seconds resync_;
  std::atomic<bool> synced_ = false;
  std::atomic<bool> failed_ = false;
  std::jthread thread_{[this] { follow(); }};
};

}  // namespace rocport::kube
