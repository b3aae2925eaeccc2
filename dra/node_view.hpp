#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "cdi/writer.hpp"
#include "dra/options.hpp"
#include "node/daemon/device_events.hpp"
#include "node/monitor.hpp"

namespace rocport::dra {

struct NodeLook {
  std::shared_ptr<const node::NodeSnapshot> snapshot;
  // As the CDI spec has it.
  std::string hook_path;
  // Why the CDI spec may not name today's nodes. Empty if it does.
  std::string trouble;
};

// The node's snapshot, and the CDI spec that goes with it. Safe from any thread.
class NodeView {
 public:
  explicit NodeView(const DraOptions& options);

  int descriptor() const { return events_.descriptor(); }

  // Reads the node again only if there is a sign of a change, which costs a few system calls, or if told to.
  NodeLook look(bool afresh = false);

 private:
  const DraOptions& options_;
  std::mutex mutex_;
  node::DeviceEvents events_;
  node::NodeMonitor monitor_;
  cdi::SpecKeeper spec_;
  NodeLook last_;
  std::optional<struct stat> spec_status_;
  LogOnce trouble_;
};

}  // namespace rocport::dra
