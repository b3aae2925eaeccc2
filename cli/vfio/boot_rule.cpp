#include "cli/vfio/boot_rule.hpp"

#include "cli/vfio/boot_file.hpp"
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

constexpr std::string_view kDracutSetting =
    "# Left to itself, dracut copies /etc/modprobe.d only into a host-only image. `rocport vfio` rewrites this file.\n"
    "install_optional_items+=\" {} \"\n";

std::optional<std::string> boot_rule(const SavedGpus& gpus) {
  if (gpus.empty()) return std::nullopt;
  std::vector<std::string> words;
  for (const auto& [address, id] : gpus) words.push_back(fmt::format("{}={}", address, id));
  return fmt::format(kRule, join(words, " "), kSystemPath);
}

std::vector<BootFile> stale_boot_files(const HostPaths& paths, const SavedGpus& gpus) {
  const std::string rule = boot_rule_path(paths);
  BootFile dracut{paths.etc + "/dracut.conf.d/rocport-vfio.conf"};
  if (!gpus.empty() && status_of(parent_of(dracut.path))) dracut.text = fmt::format(kDracutSetting, rule);
  std::vector<BootFile> files = {{rule, boot_rule(gpus)}, dracut};
  std::erase_if(files, [](const BootFile& file) { return read_file_if_present(file.path, kMiB) == file.text; });
  return files;
}

}  // namespace

// modprobe runs only the first rule for a module, and an administrator's own must win.
std::string boot_rule_path(const HostPaths& paths) {
  return paths.etc + "/modprobe.d/zz-rocport-vfio.conf";
}

bool is_boot_rule_current(const HostPaths& paths, const SavedGpus& gpus) {
  return stale_boot_files(paths, gpus).empty();
}

bool save_for_boot(const HostPaths& paths, const SavedGpus& gpus) {
  std::vector<BootFile> replaced;
  try {
    for (const BootFile& file : stale_boot_files(paths, gpus)) {
      BootFile before{file.path, read_file_if_present(file.path, kMiB)};
      put_boot_file(file);
      replaced.push_back(std::move(before));
    }
    write_saved_gpus(paths, gpus);
  } catch (const Error&) {
    for (const BootFile& file : replaced) put_boot_file(file);
    throw;
  }
  return !replaced.empty();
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
