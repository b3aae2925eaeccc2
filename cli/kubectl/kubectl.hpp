#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "core/sys/fd.hpp"
#include "core/sys/json_fwd.hpp"
#include "kube/api/access.hpp"

namespace rocport::cli {

// Reads an API path through the kubectl on PATH, so that contexts and credential plugins work as its user knows them.
// kubectl's own messages and prompts reach the terminal, unless it is to be `quiet`.
Json kubectl_get(const std::vector<std::string>& flags, const std::string& path, bool quiet = false);

// One `kubectl proxy` for many requests, on a socket that only its user can reach. It ends with this object or process.
class KubectlProxy {
 public:
  explicit KubectlProxy(const std::vector<std::string>& flags);
  KubectlProxy(const KubectlProxy&) = delete;
  ~KubectlProxy() { stop(); }

  kube::ApiAccess access() const { return {.server = "http://localhost", .socket = folder_ + "/socket"}; }

 private:
  void stop() const;

  std::string folder_;
  pid_t child_ = 0;
  Fd output_;
};

}  // namespace rocport::cli
