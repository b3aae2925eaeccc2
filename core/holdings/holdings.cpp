#include "core/holdings/holdings.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/grant/hook_entry.hpp"
#include "core/holdings/ended.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Each start adds one file and looks at this many, so ended ones stay fewer than live ones at a fixed cost.
constexpr std::size_t kSweptAtEachStart = 4;

struct Census {
  std::vector<Holding> live;
  std::vector<HoldingKey> ended;
};

Census take_census(const HostPaths& paths) {
  const std::string folder = holdings_folder(paths);
  const std::string boot_id = read_boot_id(paths);
  Census census;
  std::set<std::string> seen;
  // A reservation that has just ended may have become a holding after the folder was listed.
  for (bool look_again = true; std::exchange(look_again, false);) {
    for (const std::string& name : list_directory(folder)) {
      const std::optional<HoldingKey> key = parse_holding_name(name);
      if (!key || !seen.insert(name).second) continue;
      std::optional<Holding> holding;
      if (is_running(paths, key->process, boot_id)) holding = read_holding(folder, *key);
      if (holding) {
        census.live.push_back(std::move(*holding));
      } else {
        census.ended.push_back(*key);
        look_again |= key->reserved;
      }
    }
  }
  return census;
}

// Failures are left for the next start to try again.
void clear_away(const HostPaths& paths, const std::vector<HoldingKey>& ended) {
  if (ended.empty()) return;
  // While there is a ledger, they are kept for the agent.
  const bool billed = status_of(paths.ledger()) || errno != ENOENT;
  std::vector<HoldingKey> kept;
  for (const HoldingKey& key : ended) {
    if (billed && !key.reserved) {
      kept.push_back(key);
    } else {
      unlink((holdings_folder(paths) + "/" + holding_name(key)).c_str());
    }
  }
  keep_for_agent(paths, kept);
}

void sweep_a_few(const HostPaths& paths, const Holding& newest) {
  const std::vector<std::string> names = list_directory(holdings_folder(paths));
  std::vector<HoldingKey> ended;
  // Scrambled, so that a regular rhythm of starts does not look at the same few each time.
  const std::size_t first = std::hash<std::string>()(holding_name(newest.key));
  for (std::size_t step = 0; step < std::min(names.size(), kSweptAtEachStart); ++step) {
    const std::optional<HoldingKey> key = parse_holding_name(names[(first + step) % names.size()]);
    if (key && !is_running(paths, key->process, newest.key.process.boot_id)) {
      ended.push_back(*key);
    }
  }
  clear_away(paths, ended);
}

// The kernel drops the lock of a process that dies. Only root can open the file, so nobody else can stall a start.
Fd lock_holdings(const HostPaths& paths) {
  return lock_file(paths.run + "/holdings.lock", std::chrono::seconds(10));
}

// Any user of an engine can set Kubernetes' annotations, so they alone earn no exemption and no pod's name.
bool is_pod(const ContainerIdentity& identity) {
  return identity.kubernetes && !identity.pod_uid.empty();
}

Holding new_holding(const HostPaths& paths, const ContainerIdentity& identity, const std::vector<Gpu>& gpus,
                    bool reserved) {
  Holding holding{.key = {identify_process(paths, identity.pid), reserved},
                  .holder = {.pod_uid = identity.pod_uid,
                             .container = identity.container_id,
                             .name = identity.names.name,
                             .image = identity.names.image,
                             .owner = identity.owner},
                  .door = std::string(door_name(identity.door)),
                  .kubernetes = is_pod(identity),
                  .pid_namespace = read_pid_namespace(paths),
                  .since = read_clocks()};
  for (const Gpu& gpu : gpus) holding.gpus.push_back(gpu.name);
  return holding;
}

bool is_recorded(const HostPaths& paths, const Holding& holding) {
  return status_of(holdings_folder(paths) + "/" + holding_name(holding.key)).has_value();
}

void record_holding(const HostPaths& paths, const Holding& holding) {
  make_directories(holdings_folder(paths));
  write_atomically(open_file(holdings_folder(paths), O_PATH | O_DIRECTORY), holding_name(holding.key),
                   holding_text(holding), {.keep_attributes = false, .durable = false});
}

// The hook cannot tell which shim went before it, since crun detaches itself. Another runtime's container with the same
// id can thus take a reserved GPU, but then the reserver is refused: an exclusive GPU still has one holder.
bool is_reservation_of(const Holding& holding, const ContainerIdentity& identity) {
  return holding.key.reserved && holding.holder.container == identity.container_id;
}

std::vector<Holding> clear_and_list_live(const HostPaths& paths) {
  Census census = take_census(paths);
  clear_away(paths, census.ended);
  return std::move(census.live);
}

// Books the GPUs, or returns why not.
std::optional<std::string> book_unless_held(const HostPaths& paths, const ContainerIdentity& identity,
                                            const std::vector<Gpu>& gpus, const std::vector<Gpu>& exclusive) {
  const Fd lock = lock_holdings(paths);
  const Holding ours = new_holding(paths, identity, gpus, false);
  if (is_recorded(paths, ours)) return std::nullopt;
  for (const Holding& other : clear_and_list_live(paths)) {
    const auto held = std::ranges::find_if(exclusive, [&](const Gpu& gpu) { return other.holds(gpu.name); });
    if (held == exclusive.end() || is_reservation_of(other, identity)) continue;
    return fmt::format("GPU {} ({}) is exclusive and {} holds it; stop that container, or ask for any:1", held->index,
                       held->name, describe_holder(other));
  }
  record_holding(paths, ours);
  return std::nullopt;
}

void book_exclusively(const HostPaths& paths, const ContainerIdentity& identity, const std::vector<Gpu>& gpus,
                      const std::vector<Gpu>& exclusive) {
  std::optional<std::string> refusal;
  try {
    refusal = book_unless_held(paths, identity, gpus, exclusive);
  } catch (const Error& error) {
    fail("GPU {} ({}) is exclusive, and its holders cannot be tracked: {}", exclusive.front().index,
         exclusive.front().name, error.what());
  }
  if (refusal) fail("{}", *refusal);
}

std::vector<Gpu> gpus_held_by(const Holding& holding, const Inventory& inventory) {
  std::vector<Gpu> held = inventory.gpus;
  std::erase_if(held, [&](const Gpu& gpu) { return !holding.holds(gpu.name); });
  return held;
}

}  // namespace

std::vector<Gpu> reserve_gpus(const HostPaths& paths, const Inventory& inventory, const ContainerIdentity& identity,
                              const std::function<std::vector<Gpu>(const std::vector<Holding>&)>& pick) {
  const Fd lock = lock_holdings(paths);
  const std::vector<Holding> holdings = clear_and_list_live(paths);
  for (const Holding& holding : holdings) {
    if (holding.key.process.pid == identity.pid) return gpus_held_by(holding, inventory);
  }
  std::vector<Gpu> chosen = pick(holdings);
  if (!chosen.empty()) record_holding(paths, new_holding(paths, identity, chosen, true));
  return chosen;
}

void book_gpus(const HostPaths& paths, const Settings& settings, const ContainerIdentity& identity,
               const std::vector<Gpu>& gpus) {
  if (gpus.empty()) return;
  std::vector<Gpu> exclusive;
  const Policies policies = resolve_pools(settings.pools, gpus);
  for (std::size_t at = 0; at < gpus.size(); ++at) {
    if (policies.of_gpus[at].exclusive && !is_pod(identity)) exclusive.push_back(gpus[at]);
  }
  if (!exclusive.empty()) return book_exclusively(paths, identity, gpus, exclusive);
  try {
    const Holding ours = new_holding(paths, identity, gpus, false);
    if (is_recorded(paths, ours)) return;
    sweep_a_few(paths, ours);
    record_holding(paths, ours);
  } catch (const Error& error) {
    log_event("container {} starts, but its GPUs are not booked: {}", identity.container_id, error.what());
  }
}

std::vector<Holding> live_holdings(const HostPaths& paths) {
  const std::vector<Holding> live = take_census(paths).live;
  // Under `runc run` a reservation lasts as long as the holding that it became.
  std::vector<Holding> holdings = live;
  std::erase_if(holdings, [&](const Holding& holding) {
    return holding.key.reserved && std::ranges::any_of(live, [&](const Holding& other) {
             return !other.key.reserved && other.holder.container == holding.holder.container &&
                    other.gpus == holding.gpus;
           });
  });
  std::ranges::stable_sort(holdings, {}, [](const Holding& holding) { return holding.since.steady_ms; });
  return holdings;
}

std::string describe_holder(const Holding& holding) {
  return fmt::format("container {} ({}pid {})", printable(holding.holder.container),
                     holding.key.reserved ? "starting, runtime's " : "", holding.key.process.pid);
}

}  // namespace rocport::core
