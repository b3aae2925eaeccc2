#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/sys/error.hpp"
#include "core/sys/json_fwd.hpp"
#include "kube/api/access.hpp"

namespace rocport::kube {

// The API server answered, and said no. Any other Error leaves open whether a change was made.
class ApiError : public Error {
 public:
  ApiError(const std::string& message, int status, std::string reason = "")
      : Error(message), status_(status), reason_(std::move(reason)) {}

  // As in HTTP. 410 means that a list or watch has to start over.
  int status() const { return status_; }
  // The server's own words.
  const std::string& reason() const { return reason_; }

 private:
  int status_;
  std::string reason_;
};

// For a name or value that goes into a path or query.
std::string url_encoded(std::string_view text);

// Safe from any thread. A path is as "/api/v1/nodes/NAME" and may have a query. A request that is throttled (429) is
// repeated a few times, as late as the server asks. An answer or event above 64 MiB is an error.
class ApiClient {
 public:
  explicit ApiClient(ApiAccess access);
  ~ApiClient();

  Json get(const std::string& path);
  // For what the server only passes on. `header` is a whole line.
  std::string get_bytes(const std::string& path, const std::string& header);
  Json create(const std::string& path, const Json& object);

  // PUT. If the object's resourceVersion is not the present one, the answer is 409.
  Json replace(const std::string& path, const Json& object);
  // DELETE. Returns false if there was no such object.
  bool remove(const std::string& path);
  // A JSON merge patch: null removes a key.
  Json patch(const std::string& path, const Json& changes);
  // A strategic merge patch, which changes only the named entries of a list such as a Node's conditions.
  Json patch_by_key(const std::string& path, const Json& changes);

  // Passes on each change after `version` (ADDED, MODIFIED or DELETED) until the server ends the watch, at the latest
  // after `duration`. `version` follows along, so that the next watch goes on from there, even after an error.
  void watch(const std::string& path, std::string& version, std::chrono::seconds duration,
             const std::function<void(std::string_view type, const Json& object)>& on_change);

  // Makes every request, present and future, fail at once.
  void stop();

  // Waits, but not past stop(). False once stopped.
  bool pause(std::chrono::microseconds duration);

 private:
  class Transport;
  std::unique_ptr<Transport> transport_;
};

// Passes on every item of a collection, one page in memory at a time, and returns the version to watch from.
std::string list_in_pages(const std::function<Json(const std::string& path)>& get, const std::string& path,
                          const std::function<void(const Json& item)>& on_item);

}  // namespace rocport::kube
