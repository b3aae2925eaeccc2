#include "plugin/pool_change.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kube/fit.hpp"
#include "kube/kubelet/device_ids.hpp"

namespace rocport::plugin {
namespace {

// A held id, with the resource and the portion that it was granted as.
struct Booking {
  const std::string& id;
  const HeldId& held;
  const node::GpuStatus& gpu;
  std::string resource;
  Portion portion;
};

// Nothing for the id of a GPU that is no longer part of the node's capacity.
std::optional<Booking> booking_of(const node::NodeSnapshot& node, Naming naming, const std::string& id,
                                  const HeldId& held) {
  const kube::DeviceId device = kube::parse_device_id(id);
  const auto gpu = std::ranges::find_if(node.gpus, [&](const node::GpuStatus& each) { return device.is_of(each.gpu); });
  if (gpu == node.gpus.end() || (gpu->is_shared() && !gpu->is_present())) return std::nullopt;
  if (device.portion.is_memory()) return Booking{id, held, *gpu, std::string(kube::kShareResource), device.portion};
  return Booking{id, held, *gpu, held.resource.empty() ? whole_resource_name(gpu->gpu, naming) : held.resource,
                 device.portion};
}

bool suits_offer(const Booking& booking, const Resources& resources) {
  const auto resource = resources.find(booking.resource);
  return resource != resources.end() && std::ranges::any_of(resource->second.gpus, [&](const node::GpuStatus& each) {
           return each.gpu.name == booking.gpu.gpu.name &&
                  node::is_of_pool(booking.portion, each.policy.sharing, each.policy.replicas);
         });
}

std::string describe_booking(const Booking& booking) {
  std::string portion = "it whole";
  if (booking.portion.is_memory()) portion = "a share of its memory";
  if (booking.portion.kind == Portion::Kind::time) {
    portion = fmt::format("one of its {} slices", booking.portion.amount);
  }
  return fmt::format("{} has {}, as {}", booking.held.holder, portion, booking.resource);
}

// The scheduler takes a node's pods from its healthy ids, so each held id that is not healthy hides a free one. But a
// healthy one goes to a waiting pod the moment that its holder ends. So they are healthy while no pod is likely to
// wait.
void count_leaving_ids(Resource& resource, const Holds& holds) {
  const auto free = std::ranges::count_if(list_devices(resource), [&](const ListedDevice& device) {
    return device.healthy && !holds.ids.contains(device.id);
  });
  const bool has_room = free >= (resource.is_shared() ? std::ssize(resource.leaving) : 1);
  for (auto& [id, leaving] : resource.leaving) {
    const HeldId& held = holds.ids.at(id);
    // A restarted kubelet ends a pod unless the ids of its stopped containers, such as init containers, are healthy.
    leaving.healthy &= held.awaits_admission || (has_room && held.is_confirmed);
  }
}

}  // namespace

Waits hold_back(Resources& resources, const node::NodeSnapshot& node, Naming naming, const Holds& holds) {
  Waits waits;
  std::vector<Booking> bookings;
  for (const auto& [id, held] : holds.ids) {
    if (const auto booking = booking_of(node, naming, id, held)) bookings.push_back(*booking);
  }
  for (const Booking& each : bookings) {
    if (suits_offer(each, resources)) continue;
    waits.holders.try_emplace(each.gpu.gpu.name, describe_booking(each));
    waits.has_doubt |= !each.held.is_confirmed;
  }
  for (auto& [name, resource] : resources) {
    for (const node::GpuStatus& each : resource.gpus) {
      const auto claim = holds.claims.find(kube::dra_device_name(each.gpu.name));
      if (claim != holds.claims.end()) waits.holders.try_emplace(each.gpu.name, claim->second + " has it");
    }
    std::erase_if(resource.gpus, [&](const node::GpuStatus& each) { return waits.holders.contains(each.gpu.name); });
  }
  for (const Booking& each : bookings) {
    if (!waits.holders.contains(each.gpu.gpu.name)) continue;
    resources.try_emplace(each.resource, Resource{each.resource}).first->second.leaving[each.id] = {
        each.gpu.gpu.name, each.gpu.health.healthy(), each.gpu.gpu.card->numa_node};
  }
  for (auto& [name, resource] : resources) {
    if (!resource.leaving.empty()) count_leaving_ids(resource, holds);
  }
  return waits;
}

std::map<std::string, std::set<std::string>> holders_by_card(const node::NodeSnapshot& node, const Holds& holds) {
  std::map<std::string, std::set<std::string>> holders;
  for (const auto& [id, held] : holds.ids) {
    const auto booking = booking_of(node, Naming::single, id, held);
    if (booking) holders[booking->gpu.gpu.pci_address].insert(held.holder);
  }
  return holders;
}

}  // namespace rocport::plugin
