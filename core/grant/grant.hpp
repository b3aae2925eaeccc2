#pragma once

#include <set>

#include "core/grant/request.hpp"

namespace rocport::inline core {

// What a decision needs to know besides the spec and the settings.
struct Surroundings {
  Inventory inventory;
  // The host's. Its numbers are 0 if it has none.
  DeviceNode kfd;
  // Render nodes of AMD cards that KFD does not know: they draw and decode, and do not compute.
  std::set<unsigned> graphics_minors;
  // We run in a user namespace, where engines bind the host's nodes instead of listing them.
  bool rootless = false;
  // The host is WSL, whose GPUs are behind /dev/dxg.
  bool has_dxg = false;
  // The container is privileged, and its user has named GPU nodes as well.
  bool names_nodes = false;
  // What has been set aside for its "any:N".
  std::vector<Gpu> reserved;
};

// With no node and no ROCm, a grant only carries its notes to the container's report.
struct Grant {
  // To compute on. They are booked.
  std::vector<Gpu> gpus;
  // The AMD nodes that the spec lists already. They only get their owner.
  std::vector<ListedNode> listed;
  // The nodes of a request that no door has served yet, /dev/kfd first. They need device rules too.
  std::vector<DeviceNode> requested;
  // What the container's programs will open, under the host's names.
  std::vector<DeviceNode> needed;
  // Other AMD nodes that a mount of the host's may show. The device cgroup decides on them, not their owner.
  std::vector<DeviceNode> beside;
  // It asked for no GPU. Someone else put its nodes in the spec, if it has any.
  bool adopted = false;
  // It asked for whatever GPUs there are, rather than for certain ones.
  bool takes_all = false;
  // "any:N" has just been resolved.
  bool picked = false;
  std::size_t gpus_of_host = 0;
  // As in Surroundings. The nodes are then the host's own, and nothing is booked.
  bool rootless = false;
  ContainerOptions options;
  // Requests that do not count, and why.
  std::vector<std::string> notes;
  // Not even a report: the notes are for the log alone.
  bool hands_off = false;
  // If not 0, nothing is decided yet: reserve this many GPUs, and ask again.
  unsigned needs_reserved = 0;

  bool insists_on_rocm() const {
    return options.rocm.kind == RocmRequest::Kind::required && (options.rocm_is_own || !adopted);
  }
  // Whether trouble with the nodes stops the container.
  bool insists_on_nodes() const { return !adopted || (options.group_is_own && !listed.empty()); }
  bool insists() const { return insists_on_nodes() || insists_on_rocm(); }
};

// Whether the spec lists or binds a node of any vendor's GPU.
bool has_gpu_nodes(const Container& container);

// Whether rocport may have anything to do or to say. It needs neither settings nor sysfs.
bool concerns_us(const Container& container);

// How much of the host decide_grant() needs to know for this container.
Detail detail_needed(const Container& container, const Settings& settings);

// Nothing means that the container is left alone.
std::optional<Grant> decide_grant(const Container& container, const Settings& settings, const Surroundings& host);

}  // namespace rocport::core
