#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/node_report.hpp"
#include "kube/resource_slices.hpp"

// What a new pod could get on a node. The agent's report says who has what; the scheduler goes by other objects, and
// only what both allow is free.
namespace rocport::cli {

// By the name of an amd.com resource.
using Amounts = std::map<std::string, std::uint64_t, std::less<>>;

struct NodeOverview {
  std::string name;
  bool schedulable = true;
  bool ready = true;
  kube::NodeReport report;
  // In seconds. Nothing for a report with no time.
  std::optional<std::int64_t> age;
  bool stale = false;
  Amounts allocatable;
  // Shares that are booked on the node, on a GPU that is not known.
  std::vector<Assignment> unconfirmed;
  // By the pods that are bound to it. This and the next are nothing for a user who may not list those.
  std::optional<Amounts> requested;
  std::optional<kube::SlicedDevices> devices;
};

struct GpuOutlook {
  std::string_view status;
  // Empty if the status says all that is known.
  std::string reason;
  // Of a shared GPU GiB, of a sliced one slices, and else 1 or 0.
  std::uint64_t free = 0;
  std::uint64_t largest_share_gib = 0;
  // Its part of the node's unconfirmed shares.
  std::uint64_t unconfirmed_gib = 0;
};

struct NodeOutlook {
  // In the order of the report.
  std::vector<GpuOutlook> gpus;
  // What concerns no single GPU.
  std::vector<std::string> notes;
};

NodeOutlook outlook_of(const NodeOverview& node);

std::uint64_t unconfirmed_gib(const NodeOverview& node);

// As kubectl's "45s", "7m", "3h" or "2d".
std::string age_text(std::int64_t seconds);

}  // namespace rocport::cli
