#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include <functional>
#include "core/config/settings.hpp"
#include "core/grant/container.hpp"
#include "core/grant/edits.hpp"
#include "core/holdings/holding_file.hpp"

// Who holds which GPU now, as small files under /run/rocport. The agent turns them into the ledger.
namespace rocport::inline core {

// A container, as the shim or the hook knows it.
struct ContainerIdentity {
  std::string container_id;
  // The container's first process. From the shim it is the runtime-to-be, and stands in until the hook books.
  pid_t pid = 0;
  Door door = Door::hook;
  bool kubernetes = false;
  // From the cgroup path or the kubelet's mounts, never from an annotation. Empty outside Kubernetes.
  std::string pod_uid;
  // Any text. Only the hook looks for them, just before it books.
  EngineNames names;
  std::string owner;
};

// Reserves the GPUs that `pick` returns, if any, so that a racing container gets others. `pick` is given the live
// holdings, under their lock. A container that asks again gets what it has, with no pick.
std::vector<Gpu> reserve_gpus(const HostPaths& paths, const Inventory& inventory, const ContainerIdentity& identity,
                              const std::function<std::vector<Gpu>(const std::vector<Holding>&)>& pick);

// Records that the container holds `gpus`; a second call for the same process changes nothing. The only error is an
// exclusive GPU that another container holds, or whose holders cannot be known or recorded: any other trouble is
// logged, since book-keeping must never stop a container.
void book_gpus(const HostPaths& paths, const Settings& settings, const ContainerIdentity& identity,
               const std::vector<Gpu>& gpus);

// The containers that hold or have reserved a GPU now, oldest first. Changes nothing and needs no privilege.
// Holders that cannot be known are an error.
std::vector<Holding> live_holdings(const HostPaths& paths);

// As "container 3f2a9c (pid 4127)", for messages.
std::string describe_holder(const Holding& holding);

}  // namespace rocport::core
