#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/holdings/assignment.hpp"

namespace rocport::cli {

// The names that the kubelet gives its logs. Reading them takes no daemon, socket or credential.
class PodNames {
 public:
  PodNames() = default;
  // The entries of /var/log/pods, as NAMESPACE_POD_UID, and of /var/log/containers, as POD_NAMESPACE_CONTAINER-ID.log.
  PodNames(const std::vector<std::string>& pods, const std::vector<std::string>& containers);

  // Adds what is known of its pod, by the runtime's id or else the pod's UID.
  void complete(Holder& holder) const;

 private:
  std::map<std::string, Holder> by_uid_;
  std::map<std::string, Holder> by_container_;
};

// A folder that is missing, or closed to this user, names nothing.
PodNames read_pod_names(const std::string& logs = "/var/log");

}  // namespace rocport::cli
