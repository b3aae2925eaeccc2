#pragma once

#include <string>

#include "cli/vfio/saved.hpp"

// The rule in modprobe.d that reserves the saved GPUs for vfio-pci just before amdgpu loads. The tools that build an
// initramfs copy that folder, so it acts there too. It is made from the saved list, and never read back.
namespace rocport::cli {

std::string boot_rule_path(const HostPaths& paths);

// With no GPUs there is no file.
bool is_boot_rule_current(const HostPaths& paths, const SavedGpus& gpus);

// Writes the list and the rule, or neither. Returns whether the rule changed.
bool save_for_boot(const HostPaths& paths, const SavedGpus& gpus);

// Whether modprobe says that it would load amdgpu without running the rule.
bool is_boot_rule_bypassed();

// As "rebuild the initramfs (`update-initramfs -u -k all`)", with this host's tool.
std::string initramfs_advice();

}  // namespace rocport::cli
