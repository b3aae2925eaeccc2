#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "core/holdings/assignment.hpp"

namespace rocport::inline core {

// One device of a Kubernetes ResourceClaim. However many containers use it, it is booked once.
struct ClaimedPart {
  // Its name in its users' namespace.
  std::string claim;
  // The stable name.
  std::string gpu;
  // Tells apart a claim's parts of one GPU.
  unsigned number = 0;
  // Nothing while the driver's record of the claim is missing.
  std::optional<Portion> portion;
  // It books nothing, and is not billed.
  bool admin_access = false;
  // Never empty. One with no container stands for a pod of which no container is known to use it.
  std::vector<Holder> users;

  bool operator==(const ClaimedPart&) const = default;
};

// How many of a GPU's time slices are not to be had. A portion from before its pool changed keeps all of them.
inline unsigned slices_taken(const std::vector<Portion>& booked, unsigned replicas) {
  const std::size_t slices = std::ranges::count(booked, Portion::time_slice(replicas));
  return slices == booked.size() ? std::min<std::size_t>(slices, replicas) : replicas;
}

}  // namespace rocport::core
