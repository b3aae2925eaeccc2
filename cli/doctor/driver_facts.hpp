#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/host/pci.hpp"

namespace rocport::cli {

// A line of modprobe.d, or a word of the kernel's command line in the same terms.
struct ModuleRule {
  // Where it is, and how it is spelt there.
  std::string place;
  std::string text;
  bool on_command_line = false;
  // As "blacklist", "amdgpu"; or "options", "vfio_pci", "ids=1002:740f".
  std::vector<std::string> words;
};

std::vector<ModuleRule> rules_of_file(const std::string& path, std::string_view text);
std::vector<ModuleRule> rules_of_command_line(std::string_view text);

// All that bears on why an AMD card has no KFD node.
struct DriverFacts {
  std::string kernel;
  bool is_ubuntu = false;
  // The AMD GPUs of the PCI bus that have none, and whether others do.
  std::vector<PciDevice> cards;
  bool others_work = false;

  bool loaded = false;
  bool has_topology = false;
  bool has_kfd_node = false;
  std::vector<ModuleRule> rules;

  // Whether /lib/modules has a folder for this kernel.
  bool has_modules = false;
  bool built_in = false;
  // Relative to that folder, as "updates/dkms/amdgpu.ko.zst"; empty if there is none.
  std::string module_file;
  // The module's patterns in modules.alias.
  std::vector<std::string> aliases;
  bool has_dkms_source = false;

  bool secure_boot = false;
  // By lockdown or sig_enforce.
  bool demands_signatures = false;
  // The names in the firmware folders' amdgpu/.
  std::vector<std::string> firmware;
  // Nothing if it cannot be read.
  std::optional<std::vector<std::string>> log;
};

// All but `cards` and `others_work`. `root` goes before the paths of the host's disk, and is empty on the host itself.
DriverFacts read_driver_facts(const HostPaths& paths, const std::string& root);

}  // namespace rocport::cli
