#pragma once

#include <string>

namespace rocport::inline core {

constexpr const char* kDefaultKubeletFolder = "/var/lib/kubelet";

// Where the host keeps things. Programs use the defaults unless a flag says otherwise; no variable moves them.
struct HostPaths {
  std::string sys = "/sys";
  // Empty when reading a dump, which has no device nodes to check.
  std::string dev = "/dev";
  std::string proc = "/proc";
  std::string opt = "/opt";
  std::string etc = "/etc";
  std::string usr = "/usr";
  std::string var_lib = "/var/lib";
  std::string settings = "/etc/rocport/config.toml";
  std::string run = "/run/rocport";
  std::string state = "/var/lib/rocport";

  // Apart from the holdings, which the plugin and the timer must not be able to write.
  std::string node_records() const { return run + "-node"; }
  std::string ledger() const { return state + "/ledger.db"; }
  std::string undo_folder() const { return state + "/configure"; }
  std::string hooks_folder() const { return etc + "/containers/oci/hooks.d"; }
  std::string kfd_node() const { return dev + "/kfd"; }
  std::string kfd() const { return sys + "/devices/virtual/kfd/kfd"; }
  std::string pci_device(const std::string& address) const { return sys + "/bus/pci/devices/" + address; }
};

}  // namespace rocport::core
