#include "cli/vfio/passthrough.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/vfio/boot_rule.hpp"
#include "cli/vfio/bystanders.hpp"
#include "cli/vfio/rebinding.hpp"
#include "cli/vfio/users.hpp"
#include "core/config/selector.hpp"
#include "core/host/kfd_lock.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

Fd lock_bindings(const HostPaths& paths) {
  if (geteuid() != 0) fail("only root can change a GPU's driver");
  // A driver can take minutes to let go of a GPU.
  return lock_file(paths.run + "/vfio.lock", std::chrono::minutes(10));
}

std::size_t functions_on_vfio(const PciCard& card) {
  return std::ranges::count(card.functions, kVfioDriver, &PciDevice::driver);
}

void require_idle(const PciCard& card, const Inventory& inventory, const HostPaths& paths) {
  const std::vector<std::string> users = users_of(card, inventory, paths);
  if (!users.empty()) fail("{} is in use by {}; stop that first", card.gpu().address, first_few(users));
}

void require_passable(const PciCard& card, const std::vector<PciCard>& moving, const HostPaths& paths) {
  const std::string& address = card.gpu().address;
  const std::string obstacle = isolation_obstacle(card, moving);
  if (!obstacle.empty()) fail("cannot pass {} through: {}", address, obstacle);
  if (functions_on_vfio(card) == card.functions.size()) return;
  if (read_attribute(paths.pci_device(address) + "/sriov_numvfs").value_or("0") != "0") {
    fail("{} has virtual functions, which would vanish with its driver; pass those through instead", address);
  }
}

void require_bindable(const PciCard& card, const std::vector<PciCard>& moving, const Inventory& inventory,
                      const HostPaths& paths) {
  require_passable(card, moving, paths);
  if (functions_on_vfio(card) != card.functions.size()) require_idle(card, inventory, paths);
}

// Sound and USB depend on the GPU for power, so the GPU leaves the host last and returns first.
std::vector<std::string> addresses_in_order(const std::vector<PciCard>& cards, Side side) {
  std::vector<std::string> addresses;
  for (const PciCard& card : cards) {
    for (const PciFunction& function : card.functions) addresses.push_back(function.address);
  }
  if (side == Side::vfio) std::ranges::reverse(addresses);
  return addresses;
}

// Takes out of `saved` the GPUs that have left the bus, and returns the rest of the selector.
std::string forget_absent_gpus(std::string_view text, const std::vector<PciCard>& cards, SavedGpus& saved) {
  const Selector selector = parse_selector(text);
  if (selector.kind == Selector::Kind::all) saved.clear();
  if (selector.kind != Selector::Kind::listed) return std::string(text);
  std::vector<std::string> rest;
  for (const Selector::Entry& entry : selector.entries) {
    if (entry.pci_address.empty()) {
      fail("a GPU on vfio-pci has no index or unique id such as {}; name its PCI address", quote(entry.text));
    }
    const bool present = find_card(cards, entry.pci_address) != nullptr;
    if (present || saved.erase(entry.pci_address) == 0) rest.push_back(entry.text);
  }
  return join(rest, ",");
}

// At boot amdgpu may still be at work on a card, or not have come to it, so KFD's topology is no guide.
bool host_keeps_a_gpu(const std::vector<PciCard>& moving, const std::vector<PciCard>& present) {
  return std::ranges::any_of(present, [&](const PciCard& card) {
    const PciDevice& gpu = card.gpu();
    return (gpu.driver.empty() || gpu.driver == kHostDriver) && find_card(moving, gpu.address) == nullptr;
  });
}

std::string why_amdgpu_came_first(const std::string& address, const SavedGpus& saved, const HostPaths& paths) {
  const std::string first_step = is_boot_rule_current(paths, saved)
                                     ? fmt::format("{} has not acted yet:", boot_rule_path(paths))
                                     : fmt::format("Run `rocport vfio bind --persist {}`,", address);
  return fmt::format("{} stays on amdgpu, since taking it now would stop ROCm on the other GPUs. {} {} and reboot",
                     address, first_step, initramfs_advice());
}

// We run before the boot's modules are loaded, and these two may have been told to hold a GPU's neighbours.
void load_holders_of_neighbours(const SavedGpus& saved, const HostPaths& paths) {
  const auto is_crowded = [&](const PciCard& card) {
    return saved.contains(card.gpu().address) && !isolation_obstacle(card, {}).empty();
  };
  if (std::ranges::none_of(read_pci_cards(paths), is_crowded)) return;
  run_subprocess({"modprobe", "--all", "vfio-pci", "pci-stub"}, std::chrono::minutes(1));
}

// Keeps the cards for which `step` does not fail.
void for_each_card(std::vector<PciCard>& cards, std::vector<std::string>& failures,
                   const std::function<void(const PciCard&)>& step) {
  std::vector<PciCard> kept;
  for (const PciCard& card : cards) {
    try {
      step(card);
      kept.push_back(card);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  cards = std::move(kept);
}

}  // namespace

Handover bind_gpus(const HostPaths& paths, std::string_view selector, const BindOptions& options) {
  const Fd lock = lock_bindings(paths);
  const Inventory inventory = read_inventory(paths);
  const std::vector<PciCard> present = read_pci_cards(paths);
  const std::vector<PciCard> cards = select_cards(selector, present, inventory);
  if (cards.empty()) fail("this host has no AMD GPU");
  const Bystanders bystanders = bystanders_of(cards, present, inventory, users_of_kfd(paths));
  Handover handover{cards, harm_to(bystanders), options.persist && !options.force && !bystanders.gpus.empty()};
  SavedGpus saved = read_saved_gpus(paths);
  for (const PciCard& card : cards) {
    handover.deferred ? require_passable(card, cards, paths) : require_bindable(card, cards, inventory, paths);
    saved[card.gpu().address] = pci_id_of(card.gpu());
  }
  if (!handover.harm.empty() && !handover.deferred && !options.force) {
    fail("taking a GPU from amdgpu now would {}, until the driver is reloaded; {}, or add --force", handover.harm,
         bystanders.gpus.empty() ? "stop that first" : "add --persist to hand it over at the next boot");
  }
  if (options.dry_run) return handover;
  const auto save = [&] { handover.changed_boot_rule = options.persist && save_for_boot(paths, saved); };
  if (handover.deferred) {
    save();
    return handover;
  }
  try {
    rebind(paths, addresses_in_order(cards, Side::vfio), Side::vfio, save);
  } catch (const Error& error) {
    // A GPU that is put back does not unlock KFD.
    const std::string warning = kfd_lock_warning(paths);
    if (!warning.empty()) fail("{}, but {}", error.what(), warning);
    throw;
  }
  return handover;
}

Handover unbind_gpus(const HostPaths& paths, std::string_view selector) {
  const Fd lock = lock_bindings(paths);
  SavedGpus saved = read_saved_gpus(paths);
  const std::size_t saved_before = saved.size();
  const std::vector<PciCard> present = read_pci_cards(paths);
  const std::string rest = forget_absent_gpus(selector, present, saved);
  Handover handover;
  if (!rest.empty() || saved.size() == saved_before) handover.cards = select_cards(rest, present, {});
  for (const PciCard& card : handover.cards) {
    if (functions_on_vfio(card) != 0) require_idle(card, {}, paths);
    saved.erase(card.gpu().address);
  }
  rebind(paths, addresses_in_order(handover.cards, Side::host), Side::host,
         [&] { handover.changed_boot_rule = save_for_boot(paths, saved); });
  return handover;
}

std::vector<std::string> restore_saved_gpus(const HostPaths& paths) {
  const Fd lock = lock_bindings(paths);
  const SavedGpus saved = read_saved_gpus(paths);
  load_holders_of_neighbours(saved, paths);
  const std::vector<PciCard> present = read_pci_cards(paths);
  std::vector<std::string> failures;
  std::vector<PciCard> cards;
  for (const auto& [address, id] : saved) {
    const PciCard* card = find_card(present, address);
    if (card != nullptr && pci_id_of(card->gpu()) == id) {
      cards.push_back(*card);
    } else {
      failures.push_back(fmt::format(
          "{0} is no longer the GPU {1} that was saved; `rocport vfio unbind {0}` forgets it", address, id));
    }
  }
  const Inventory inventory = read_inventory(paths);
  for_each_card(cards, failures, [&](const PciCard& card) { require_bindable(card, cards, inventory, paths); });
  if (host_keeps_a_gpu(cards, present)) {
    for_each_card(cards, failures, [&](const PciCard& card) {
      if (card.gpu().driver == kHostDriver) throw Error(why_amdgpu_came_first(card.gpu().address, saved, paths));
    });
  }
  for_each_card(cards, failures, [&](const PciCard& card) {
    // A card that stays behind may share its group.
    require_passable(card, cards, paths);
    rebind(paths, addresses_in_order({card}, Side::vfio), Side::vfio, [] {});
  });
  return failures;
}

std::string kfd_lock_warning(const HostPaths& paths) {
  if (read_inventory(paths, Detail::render_nodes).gpus.empty() || !kfd_is_locked(paths)) return "";
  return fmt::format("{}; {}", kKfdLockedCause, kKfdLockedRemedy);
}

}  // namespace rocport::cli
