#include "cli/vfio/passthrough.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/vfio/rebinding.hpp"
#include "cli/vfio/saved.hpp"
#include "cli/vfio/users.hpp"
#include "core/config/selector.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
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

void require_bindable(const PciCard& card, const std::vector<PciCard>& moving, const Inventory& inventory,
                      const HostPaths& paths) {
  const std::string& address = card.gpu().address;
  const std::string obstacle = isolation_obstacle(card, moving);
  if (!obstacle.empty()) fail("cannot pass {} through: {}", address, obstacle);
  if (functions_on_vfio(card) == card.functions.size()) return;
  if (read_attribute(paths.pci_device(address) + "/sriov_numvfs").value_or("0") != "0") {
    fail("{} has virtual functions, which would vanish with its driver; pass those through instead", address);
  }
  require_idle(card, inventory, paths);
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
    const bool present =
        std::ranges::any_of(cards, [&](const PciCard& card) { return card.gpu().address == entry.pci_address; });
    if (present || saved.erase(entry.pci_address) == 0) rest.push_back(entry.text);
  }
  return join(rest, ",");
}

}  // namespace

std::vector<PciCard> bind_gpus(const HostPaths& paths, std::string_view selector, const BindOptions& options) {
  const Fd lock = lock_bindings(paths);
  const Inventory inventory = read_inventory(paths);
  std::vector<PciCard> cards = select_cards(selector, read_pci_cards(paths), inventory);
  if (cards.empty()) fail("this host has no AMD GPU");
  SavedGpus saved = read_saved_gpus(paths);
  for (const PciCard& card : cards) {
    require_bindable(card, cards, inventory, paths);
    if (options.persist) saved[card.gpu().address] = pci_id_of(card.gpu());
  }
  if (!options.dry_run) {
    rebind(paths, addresses_in_order(cards, Side::vfio), Side::vfio, [&] { write_saved_gpus(paths, saved); });
  }
  return cards;
}

std::vector<PciCard> unbind_gpus(const HostPaths& paths, std::string_view selector) {
  const Fd lock = lock_bindings(paths);
  SavedGpus saved = read_saved_gpus(paths);
  const std::size_t saved_before = saved.size();
  std::vector<PciCard> cards = read_pci_cards(paths);
  const std::string rest = forget_absent_gpus(selector, cards, saved);
  cards = rest.empty() && saved.size() < saved_before ? std::vector<PciCard>() : select_cards(rest, cards, {});
  for (const PciCard& card : cards) {
    if (functions_on_vfio(card) != 0) require_idle(card, {}, paths);
    saved.erase(card.gpu().address);
  }
  rebind(paths, addresses_in_order(cards, Side::host), Side::host, [&] { write_saved_gpus(paths, saved); });
  return cards;
}

std::vector<std::string> restore_saved_gpus(const HostPaths& paths) {
  const Fd lock = lock_bindings(paths);
  const std::vector<PciCard> present = read_pci_cards(paths);
  std::vector<std::string> failures;
  std::vector<PciCard> cards;
  for (const auto& saved : read_saved_gpus(paths)) {
    const auto card = std::ranges::find(present, saved.first, [](const PciCard& each) { return each.gpu().address; });
    if (card != present.end() && pci_id_of(card->gpu()) == saved.second) {
      cards.push_back(*card);
    } else {
      failures.push_back(
          fmt::format("{0} is no longer the GPU {1} that was saved; `rocport vfio unbind {0}` forgets it", saved.first,
                      saved.second));
    }
  }
  for (const PciCard& card : cards) {
    try {
      require_bindable(card, cards, read_inventory(paths), paths);
      rebind(paths, addresses_in_order({card}, Side::vfio), Side::vfio, [] {});
    } catch (const Error& error) {
      failures.emplace_back(error.what());
    }
  }
  return failures;
}

}  // namespace rocport::cli
