#pragma once

#include <span>
#include <string>
#include <string_view>

#include "scheduler/capacity.hpp"

// What the extender says to kube-scheduler. The answers are JSON, and `fits` and `scores` have an entry for each node.
namespace rocport::scheduler {

// Why the pod does not fit. The scheduler counts the nodes that give the same words, so these say nothing of one node.
std::string reason_for(Fit fit, const SharingPod& pod);

std::string filter_answer(const SharingPod& pod, std::span<const std::string> nodes, std::span<const Fit> fits);

// Leaves out the nodes that score 0. The scheduler adds up what it is given, and schedules nothing while it reads.
std::string prioritize_answer(std::span<const std::string> nodes, std::span<const int> scores);

std::string error_answer(std::string_view message);

}  // namespace rocport::scheduler
