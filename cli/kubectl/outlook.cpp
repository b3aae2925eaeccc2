#include "cli/kubectl/outlook.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kube/fit.hpp"
#include "kube/prepared_claims.hpp"

namespace rocport::cli {
namespace {

// The scheduler's sums for the shares, or for the whole GPUs and slices, of a node with a device plugin.
struct Room {
  std::uint64_t allocatable = 0;
  std::uint64_t left = 0;
};

std::uint64_t less_by(std::uint64_t amount, std::uint64_t taken) {
  return amount - std::min(amount, taken);
}

// The scheduler takes every pod's request from the healthy devices, also that of a pod whose own GPU has failed.
Room room_for(const NodeOverview& node, bool shares) {
  Room room;
  for (const auto& [resource, amount] : node.allocatable) {
    if ((resource == kube::kShareResource) != shares) continue;
    room.allocatable += amount;
    room.left +=
        less_by(amount, node.requested && node.requested->contains(resource) ? node.requested->at(resource) : 0);
  }
  if (node.requested) return room;
  for (const kube::ReportedGpu& gpu : node.report.gpus) {
    for (const Assignment& each : gpu.holders) {
      if (each.portion.is_memory() == shares) room.left = less_by(room.left, shares ? each.portion.amount : 1);
    }
  }
  return room;
}

// Why Kubernetes lacks a GPU that is healthy and meant to be on offer; empty if it has it.
std::string why_unavailable(const NodeOverview& node, const kube::ReportedGpu& gpu, const Room& room) {
  if (!node.stale && !gpu.reason.empty()) return gpu.reason;
  if (!node.report.dra) {
    if (room.allocatable != 0) return "";
    return fmt::format("the Node has no allocatable {}; see whether rocport-plugin runs, and its log",
                       gpu.shared ? kube::kShareResource : "GPU");
  }
  if (!node.devices) return "";
  const auto device = node.devices->find(kube::dra_device_name(gpu.name));
  if (device == node.devices->end()) return "no ResourceSlice has it; see whether rocport-dra runs, and its log";
  return device->second.tainted ? "its device in the ResourceSlice is tainted" : "";
}

std::uint64_t unbooked(const kube::ReportedGpu& gpu) {
  if (gpu.shared) return gpu.free_gib();
  if (gpu.replicas != 0) return gpu.replicas - slices_taken(gpu.portions(), gpu.replicas);
  return gpu.portions().empty() ? 1 : 0;
}

GpuOutlook outlook_of_gpu(const NodeOverview& node, const kube::ReportedGpu& gpu, const Room& room) {
  if (!gpu.healthy) return {"unhealthy", gpu.reason};
  if (!gpu.offered) return {"not-offered", gpu.reason};
  if (!node.ready) return {"not-ready"};
  if (std::string reason = why_unavailable(node, gpu, room); !reason.empty()) return {"unavailable", std::move(reason)};
  if (!node.schedulable) return {"cordoned"};
  return {node.stale ? "stale" : "healthy", "", unbooked(gpu)};
}

// Which of the free GPUs the scheduler's shortfall is put down to is arbitrary, as it is for the scheduler.
void limit_to_room(const NodeOverview& node, bool shares, const Room& room, NodeOutlook& outlook) {
  std::uint64_t unheld = 0;
  for (std::size_t at = 0; at < outlook.gpus.size(); ++at) {
    if (node.report.gpus[at].shared != shares) continue;
    GpuOutlook& gpu = outlook.gpus[at];
    const std::uint64_t left = less_by(room.left, unheld);
    unheld += gpu.free;
    gpu.free = std::min(gpu.free, left);
    gpu.largest_share_gib = std::min(gpu.largest_share_gib, room.left);
  }
  if (unheld <= room.left) return;
  outlook.notes.push_back(fmt::format(
      "the scheduler would grant {} of the {} unused {}, since pods ask for {} of the {} allocatable", room.left,
      unheld, shares ? "GiB" : "GPUs and slices", room.allocatable - room.left, room.allocatable));
}

}  // namespace

NodeOutlook outlook_of(const NodeOverview& node) {
  NodeOutlook outlook;
  if (node.stale) {
    const std::string age = age_text(node.age.value_or(0));
    outlook.notes.push_back(
        node.report.stopped
            ? fmt::format("rocport-agent has been stopped; its report is {} old", age)
            : fmt::format("rocport-agent has not reported for {}; it is down, or its log says what fails", age));
  }
  const Room of_shares = room_for(node, true);
  const Room of_others = room_for(node, false);
  // Unconfirmed shares count against the node's first shared GPUs with room.
  std::uint64_t unconfirmed = unconfirmed_gib(node);
  for (const kube::ReportedGpu& gpu : node.report.gpus) {
    GpuOutlook& each = outlook.gpus.emplace_back(outlook_of_gpu(node, gpu, gpu.shared ? of_shares : of_others));
    if (!gpu.shared || !gpu.healthy || !gpu.offered) continue;
    each.unconfirmed_gib = std::min(unconfirmed, gpu.free_gib());
    unconfirmed -= each.unconfirmed_gib;
    each.largest_share_gib = each.free = less_by(each.free, each.unconfirmed_gib);
  }
  if (node.report.dra) return outlook;
  limit_to_room(node, false, of_others, outlook);
  limit_to_room(node, true, of_shares, outlook);
  return outlook;
}

std::uint64_t unconfirmed_gib(const NodeOverview& node) {
  std::uint64_t sum = 0;
  for (const Assignment& each : node.unconfirmed) sum += each.portion.amount;
  return sum;
}

std::string age_text(std::int64_t seconds) {
  for (const auto& [length, unit] : {std::pair(86400, 'd'), std::pair(3600, 'h'), std::pair(60, 'm')}) {
    if (seconds / length >= 2) return fmt::format("{}{}", seconds / length, unit);
  }
  return fmt::format("{}s", seconds);
}

}  // namespace rocport::cli
