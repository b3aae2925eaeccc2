// The kernel's side: amdgpu, KFD, and each card that is not offered.
#include <fmt/core.h>

#include <algorithm>

#include "cli/doctor/checks.hpp"
#include "cli/doctor/driver_faults.hpp"
#include "core/host/kfd_lock.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "node/monitor.hpp"

namespace rocport::cli {
namespace {

std::vector<DriverFault> find_driver_faults(const HostReport& host) {
  const Inventory& inventory = host.node.inventory;
  if ((!inventory.gpus.empty() && inventory.unavailable.empty()) || node::has_hidden_gpus(inventory)) return {};
  DriverFacts facts = read_driver_facts(host.paths, host.root);
  facts.others_work = !inventory.gpus.empty();
  for (const PciDevice& card : read_pci_gpus(host.paths)) {
    if (card.vendor != kAmdVendor || std::ranges::count(inventory.gpus, card.address, &Gpu::pci_address) != 0) continue;
    const auto is_known_to_kfd = [&](const UnavailableGpu& absent) {
      return absent.pci_address == card.address && absent.index;
    };
    if (card.driver == "amdgpu" && std::ranges::any_of(inventory.unavailable, is_known_to_kfd)) {
      facts.others_work = true;
    } else {
      facts.cards.push_back(card);
    }
  }
  return explain_driver(facts);
}

void add_absent_gpus(const HostReport& host, Diagnosis& diagnosis) {
  const Inventory& inventory = host.node.inventory;
  const std::vector<DriverFault> faults = find_driver_faults(host);
  for (const DriverFault& fault : faults) {
    if (fault.card.empty()) diagnosis.add(Level::problem, fault.message, fault.remedy);
  }
  const bool has_common_cause = std::ranges::count(faults, "", &DriverFault::card) != 0;
  for (const UnavailableGpu& absent : inventory.unavailable) {
    // One with an index is known to KFD and should work.
    const Level level = absent.passed_through                    ? Level::note
                        : absent.index || inventory.gpus.empty() ? Level::problem
                                                                 : Level::warning;
    const std::string subject = absent.name + " is not offered: ";
    const auto own = std::ranges::find(faults, absent.pci_address, &DriverFault::card);
    if (own != faults.end()) {
      diagnosis.add(level, subject + own->message, own->remedy);
    } else if (!has_common_cause) {
      diagnosis.add_reason(level, subject, absent.reason);
    }
  }
}

}  // namespace

void check_driver(HostReport& host, Diagnosis& diagnosis) {
  const std::string kernel = read_attribute(host.paths.proc + "/sys/kernel/osrelease").value_or("");
  if (const Version version = leading_version(kernel); !version.empty() && version < Version{5, 10}) {
    diagnosis.add(Level::problem, fmt::format("Linux {} is too old for the hook", kernel), "boot Linux 5.10 or later");
  }
  host.node = node::NodeMonitor(host.paths).look_once(node::NodeMonitor::Checks::health);
  if (const std::size_t count = host.node.inventory.gpus.size(); count != 0 && kfd_is_locked(host.paths)) {
    diagnosis.add(Level::problem, std::string(kKfdLockedCause), std::string(kKfdLockedRemedy));
  } else if (count != 0) {
    diagnosis.ok(fmt::format("amdgpu and KFD offer {} device{} on Linux {}", count, count == 1 ? "" : "s", kernel));
  }
  add_absent_gpus(host, diagnosis);
  for (const auto& [address, health] : host.node.cards) {
    if (!health.healthy()) diagnosis.add_reason(Level::problem, address + " is unhealthy: ", health.reason);
  }
  // The file is sound, and does not suit these GPUs.
  if (host.valid_settings && !host.node.settings) fail("{}", host.node.settings_trouble);
}

}  // namespace rocport::cli
