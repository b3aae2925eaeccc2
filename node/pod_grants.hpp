#pragma once

#include <map>
#include <set>
#include <string>

#include "node/snapshot.hpp"

// A pod has its GPU from its admission on, though its image may take minutes to come, and between the runs of its
// containers. No holding shows that, so the plugin and the DRA driver say it under /run/rocport-node.
namespace rocport::node {

struct PodGrants {
  // The changing cards, by address, of which nothing more will be granted.
  std::set<std::string> withdrawn;
  // By the card's address, as "pod default/web".
  std::map<std::string, std::set<std::string>> holders;
};

class PodGrantsWriter {
 public:
  PodGrantsWriter(const HostPaths& paths, KubernetesApi own);

  // Call it once the offer of `node` is in force. `holders` is by the card's address.
  void publish(const NodeSnapshot& node, const std::map<std::string, std::set<std::string>>& holders);

 private:
  std::string path_;
  std::string text_;
};

// What that program last said.
PodGrants read_pod_grants(const HostPaths& paths, KubernetesApi kind);

}  // namespace rocport::node
