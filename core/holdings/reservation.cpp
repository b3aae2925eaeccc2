#include "core/holdings/reservation.hpp"

#include <algorithm>

#include "core/holdings/card_change.hpp"
#include "core/holdings/health_records.hpp"
#include "core/host/kfd_processes.hpp"
#include "core/host/preference.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// What a pick rests on, but for the holders.
struct Stock {
  const Inventory& inventory;
  std::vector<Policy> policies;
  std::vector<VramUse> uses;
  // By address: why a card is out, as "is unhealthy: …".
  std::map<std::string, std::string> unfit;
};

[[noreturn]] void refuse_any(const Stock& stock, unsigned count, std::size_t free) {
  std::size_t shared = 0;
  std::size_t kept_back = 0;
  for (const Policy& policy : stock.policies) {
    if (!policy.offered || policy.sharing != Sharing::none) ++(policy.offered ? shared : kept_back);
  }
  std::string others;
  if (shared != 0) others += fmt::format(", and the settings keep {} for pods to share", shared);
  if (kept_back != 0) others += fmt::format(", and the settings keep {} back with offer = false", kept_back);
  others += "; `rocport list` shows who holds the others";
  for (const auto& [address, reason] : stock.unfit) others += fmt::format(". The card {} {}", address, reason);
  fail("any:{} cannot be met: {} of this host's {} GPUs {} free{}", count, free, stock.inventory.gpus.size(),
       free == 1 ? "is" : "are", others);
}

std::vector<Gpu> pick_free_gpus(const Stock& stock, const std::vector<Holding>& holdings, unsigned count) {
  std::vector<Candidate> free;
  for (std::size_t at = 0; at < stock.policies.size(); ++at) {
    const Gpu& gpu = stock.inventory.gpus[at];
    // The scheduler counts on all the memory, or all the time, of a GPU that Kubernetes shares out.
    if (!stock.policies[at].offered || stock.policies[at].sharing != Sharing::none) continue;
    if (std::ranges::any_of(holdings, [&](const Holding& each) { return each.holds(gpu.name); })) continue;
    if (!stock.unfit.contains(gpu.pci_address)) free.push_back({&gpu, largest_use(gpu, stock.uses).bytes});
  }
  if (free.size() < count) refuse_any(stock, count, free.size());
  std::vector<Gpu> chosen;
  for (const Gpu* gpu : choose_gpus(free, count)) chosen.push_back(*gpu);
  return chosen;
}

}  // namespace

std::vector<Gpu> reserve_free_gpus(const HostPaths& paths, const Settings& settings, const Inventory& inventory,
                                   const ContainerIdentity& identity, unsigned count) {
  if (inventory.gpus.empty()) fail("any:{} cannot be met: {}", count, why_no_gpus(inventory));
  Policies policies = resolve_pools(settings.pools, inventory.gpus);
  if (!policies.conflict.empty()) fail("{}", policies.conflict);
  Stock stock{inventory, std::move(policies.of_gpus), read_vram_use(paths)};
  for (const std::string& address : changing_cards(paths)) stock.unfit[address] = "is changing its partition mode";
  std::set<std::string> at_work;
  for (const Gpu& gpu : inventory.gpus) {
    if (largest_use(gpu, stock.uses).bytes != 0) at_work.insert(gpu.pci_address);
  }

  // Only the cards that are about to be given are asked, and never under the lock, since a card can hang.
  for (std::set<std::string> checked;;) {
    std::set<std::string> unchecked;
    std::vector<Gpu> gpus = reserve_gpus(paths, inventory, identity, [&](const std::vector<Holding>& holdings) {
      std::vector<Gpu> chosen = pick_free_gpus(stock, holdings, count);
      for (const Gpu& gpu : chosen) {
        if (!checked.contains(gpu.pci_address)) unchecked.insert(gpu.pci_address);
      }
      return unchecked.empty() ? chosen : std::vector<Gpu>();
    });
    if (unchecked.empty()) return gpus;
    for (const auto& [address, reason] : find_unfit_cards(paths, unchecked, at_work)) {
      stock.unfit[address] = "is unhealthy: " + reason;
    }
    checked.merge(unchecked);
  }
}

}  // namespace rocport::core
