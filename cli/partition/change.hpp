#pragma once

#include <set>
#include <string>

#include "core/holdings/card_change.hpp"

namespace rocport::cli {

// Fails, naming them, if containers hold the card or processes use it. `inventory` needs Detail::full.
void require_no_users(const HostPaths& paths, const Inventory& inventory, const std::string& address);

// The same for the pods that have been given the card, as the plugin and the DRA driver last said.
void require_no_pods(const HostPaths& paths, const std::string& address);

// Keeps starts off one card for as long as it lives.
class ModeChange {
 public:
  // Marks the card, waits for Kubernetes to let go of it, and fails if it is in use.
  ModeChange(const HostPaths& paths, const std::string& address);

  // Has the driver change the compute mode.
  void request(const std::string& mode) const;
  // The GPUs that it then has. It is an error if they do not all come.
  std::vector<Gpu> await_gpus(const std::string& mode) const;

 private:
  const HostPaths& paths_;
  std::string address_;
  CardChange mark_;
  Inventory before_;
};

}  // namespace rocport::cli
