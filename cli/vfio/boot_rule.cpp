#include "cli/vfio/boot_rule.hpp"

#include <unistd.h>

#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// An initramfs may have no more than a shell's own commands and modprobe. Whatever fails, amdgpu still loads.
constexpr std::string_view kRule =
    R"(# Keeps amdgpu off the GPUs for virtual machines. `rocport vfio bind --persist` and `unbind` rewrite this file.
install amdgpu for gpu in {}; do \
  at=/sys/bus/pci/devices/${{gpu%=*}}; \
  [ -e $at/iommu_group ] && read vendor <$at/vendor && read device <$at/device && \
  [ "${{vendor#0x}}:${{device#0x}}" = "${{gpu#*=}}" ] && echo vfio-pci >$at/driver_override; \
  done; PATH={} modprobe --ignore-install amdgpu $CMDLINE_OPTS
)";

std::optional<std::string> boot_rule(const SavedGpus& gpus) {
  if (gpus.empty()) return std::nullopt;
  std::vector<std::string> words;
  for (const auto& [address, id] : gpus) words.push_back(fmt::format("{}={}", address, id));
  return fmt::format(kRule, join(words, " "), kSystemPath);
}

void put_boot_rule(const std::string& path, const std::optional<std::string>& rule) {
  if (rule) {
    make_directories(parent_of(path));
    write_atomically(path, *rule);
  } else if (unlink(path.c_str()) != 0) {
    fail_errno("cannot remove {}", path);
  }
}

}  // namespace

// modprobe runs only the first rule for a module, and an administrator's own must win.
std::string boot_rule_path(const HostPaths& paths) {
  return paths.etc + "/modprobe.d/zz-rocport-vfio.conf";
}

bool is_boot_rule_current(const HostPaths& paths, const SavedGpus& gpus) {
  return read_file_if_present(boot_rule_path(paths), kMiB) == boot_rule(gpus);
}

bool save_for_boot(const HostPaths& paths, const SavedGpus& gpus) {
  const std::string path = boot_rule_path(paths);
  const auto before = read_file_if_present(path, kMiB);
  const auto rule = boot_rule(gpus);
  const bool changes = rule != before;
  if (changes) put_boot_rule(path, rule);
  try {
    write_saved_gpus(paths, gpus);
  } catch (const Error&) {
    if (changes) put_boot_rule(path, before);
    throw;
  }
  return changes;
}

bool is_boot_rule_bypassed() {
  const Finished plan = run_subprocess({"modprobe", "--show-depends", "amdgpu"}, std::chrono::minutes(1));
  return plan.succeeded && !contains(plan.output, "driver_override");
}

std::string initramfs_advice() {
  for (std::string_view command : {"update-initramfs -u -k all", "dracut --force --regenerate-all", "mkinitcpio -P"}) {
    if (find_system_program(command.substr(0, command.find(' ')))) {
      return fmt::format("rebuild the initramfs (`{}`)", command);
    }
  }
  return "rebuild the initramfs";
}

}  // namespace rocport::cli
