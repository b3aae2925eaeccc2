#include <algorithm>

#include "cli/cards.hpp"
#include "cli/commands.hpp"
#include "cli/vfio/boot_rule.hpp"
#include "cli/vfio/hypervisor_settings.hpp"
#include "cli/vfio/passthrough.hpp"
#include "cli/vfio/saved.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct VfioOptions : BindOptions {
  std::vector<std::string> gpus;
  bool json = false;
};

std::string driver_text(const PciDevice& device) {
  return device.driver.empty() ? "no driver" : device.driver;
}

std::string cards_json(const std::vector<PciCard>& cards, const SavedGpus& saved) {
  Json json;
  json["gpus"] = Json::array();
  for (const PciCard& card : cards) {
    Json& entry = json["gpus"].emplace_back();
    entry["pci_address"] = card.gpu().address;
    entry["passed_through"] = card.gpu().driver == kVfioDriver;
    entry["persistent"] = saved.contains(card.gpu().address);
    entry["obstacle"] = or_null(isolation_obstacle(card, {}));
    for (const PciFunction& function : card.functions) {
      Json& part = entry["functions"].emplace_back();
      part["pci_address"] = function.address;
      part["pci_id"] = pci_id_of(function);
      part["driver"] = or_null(function.driver);
      part["iommu_group"] = or_null(function.iommu_group);
    }
  }
  return dump_json(json, 2) + "\n";
}

std::string cards_text(const std::vector<PciCard>& cards, SavedGpus saved, const HostPaths& paths) {
  std::vector<std::vector<std::string>> rows = {{"GPU", "FUNCTION", "ID", "GROUP", "DRIVER", "AT BOOT"}};
  std::string notes;
  if (!is_boot_rule_current(paths, saved)) {
    notes = fmt::format(
        "Out of date: {} does not match the saved GPUs, so amdgpu may take the wrong ones at boot; "
        "`rocport vfio bind --persist` and `unbind` rewrite it\n",
        boot_rule_path(paths));
  }
  std::vector<PciCard> passed;
  for (const PciCard& card : cards) {
    const std::string& address = card.gpu().address;
    const std::string at_boot(saved.erase(address) != 0 ? kVfioDriver : "host");
    for (const PciFunction& function : card.functions) {
      rows.push_back({address, function.address, pci_id_of(function),
                      function.iommu_group.empty() ? "-" : function.iommu_group, driver_text(function), at_boot});
    }
    const std::string obstacle = isolation_obstacle(card, {});
    if (!obstacle.empty()) notes += fmt::format("Not isolated: {}: {}\n", address, obstacle);
    if (card.gpu().driver == kVfioDriver) passed.push_back(card);
  }
  for (const auto& [address, id] : saved) notes += fmt::format("Saved, but not on the bus: {} ({})\n", address, id);
  return (cards.empty() ? "This host has no AMD GPU\n" : aligned_table(rows)) + notes +
         (passed.empty() ? "" : "\n" + hypervisor_settings(passed, paths));
}

void show_status(const VfioOptions& options) {
  const HostPaths paths;
  const std::vector<PciCard> cards = read_pci_cards(paths);
  const SavedGpus saved = read_saved_gpus(paths);
  print(options.json ? cards_json(cards, saved) : cards_text(cards, saved, paths));
}

void warn_if_kfd_is_locked(const HostPaths& paths) {
  const std::string warning = kfd_lock_warning(paths);
  if (!warning.empty()) log_line(warning);
}

void explain_boot_rule(const Handover& handover, const HostPaths& paths) {
  const std::string path = boot_rule_path(paths);
  if (handover.changed_boot_rule) log_event("{} has changed; {} before the next boot", path, initramfs_advice());
  if (status_of(path) && is_boot_rule_bypassed()) {
    log_event(
        "modprobe will not run {}: amdgpu is built into the kernel, or has another install or softdep rule in "
        "modprobe.d; see `modprobe --show-depends amdgpu`",
        path);
  }
}

void bind_chosen(const VfioOptions& options) {
  const HostPaths paths;
  const Handover handover = bind_gpus(paths, join(options.gpus, ","), options);
  for (const PciCard& card : handover.cards) {
    for (const PciFunction& function : card.functions) {
      log_event("{}: {} -> vfio-pci{}{}", function.address, driver_text(function),
                handover.deferred ? " at the next boot" : "", options.dry_run ? " (dry run)" : "");
    }
    if (read_attribute(paths.pci_device(card.gpu().address) + "/boot_vga") == "1") {
      log_event("{} is the boot display: the host's console goes dark without it", card.gpu().address);
    }
  }
  if (handover.deferred) {
    log_event("no driver changes until you reboot, since that would {}; --force does it anyway", handover.harm);
  } else if (!options.dry_run) {
    refresh_spec(paths, false);
    warn_if_kfd_is_locked(paths);
  } else if (!handover.harm.empty()) {
    log_event("this would {}, until the driver is reloaded", handover.harm);
  }
  if (options.persist) explain_boot_rule(handover, paths);
  print(hypervisor_settings(handover.cards, paths));
}

void unbind_chosen(const VfioOptions& options) {
  const HostPaths paths;
  const bool was_empty = std::ranges::count(read_pci_gpus(paths), kHostDriver, &PciDevice::driver) == 0;
  std::vector<std::string> refused;
  const Handover handover = unbind_gpus(paths, join(options.gpus, ","));
  for (const PciCard& card : handover.cards) {
    for (const PciFunction& function : card.functions) {
      log_event("{}: {} -> {}", function.address, driver_text(function),
                driver_text(read_pci_device(paths, function.address)));
    }
    if (read_pci_device(paths, card.gpu().address).driver.empty()) refused.push_back(card.gpu().address);
  }
  refresh_spec(paths, was_empty);
  warn_if_kfd_is_locked(paths);
  explain_boot_rule(handover, paths);
  if (refused.empty()) return;
  fail("{} is off vfio-pci, but no driver took it; {}", first_few(refused),
       status_of(paths.sys + "/bus/pci/drivers/amdgpu") ? "see the kernel log: a GPU that cannot reset needs a reboot"
                                                        : "run `modprobe amdgpu`");
}

void restore_saved() {
  const HostPaths paths;
  const std::vector<std::string> failures = restore_saved_gpus(paths);
  for (const std::string& failure : failures) log_line(failure);
  refresh_spec(paths, false);
  if (failures.empty()) return;
  warn_if_kfd_is_locked(paths);
  throw CLI::RuntimeError();
}

}  // namespace

void define_vfio(CLI::App& command) {
  static VfioOptions options;
  CLI::App& status =
      *command.add_subcommand("status", "Show each GPU's driver and IOMMU group, and hypervisor settings");
  status.add_flag("--json", options.json, "Print JSON");
  status.callback([] { show_status(options); });

  CLI::App& bind = *command.add_subcommand("bind", "Hand GPUs to vfio-pci, and print the Nova and libvirt settings");
  bind.add_option("gpus", options.gpus, "PCI addresses, names, indices or unique ids, or all")->required();
  bind.add_flag("--persist", options.persist, "Do it at every boot, before amdgpu loads; also now, if that is safe");
  bind.add_flag("--force", options.force, "Do it now, even if that stops ROCm on the other GPUs");
  bind.add_flag("--dry-run", options.dry_run, "Check and print, but change nothing");
  bind.callback([] { bind_chosen(options); });

  CLI::App& unbind = *command.add_subcommand("unbind", "Give GPUs back to the host, now and at every boot");
  unbind.add_option("gpus", options.gpus, "PCI addresses or names, or all")->required();
  unbind.callback([] { unbind_chosen(options); });

  command.add_subcommand("restore", "Bind the GPUs that --persist saved; a unit runs this at boot")
      ->callback(restore_saved);
}

}  // namespace rocport::cli
