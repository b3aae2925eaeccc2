#include "scheduler/answers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "scheduler/plain_names.hpp"

namespace rocport::scheduler {
namespace {

void append_entry(std::string& list, std::string_view before, std::string_view node, std::string_view after) {
  if (!list.empty()) list += ',';
  list += before;
  append_name(list, node);
  list += after;
}

}  // namespace

std::string reason_for(Fit fit, const SharingPod& pod) {
  const MemoryDemand& first = pod.demands.front();
  if (fit == Fit::kNoGpu) return "rocport-agent reports no healthy shared GPU";
  if (fit == Fit::kUncertain) return "the GPUs of other pods are not confirmed yet";
  if (fit == Fit::kTooLarge) {
    const MemoryDemand largest = std::ranges::max(pod.demands, {}, &MemoryDemand::gib);
    return fmt::format("no shared GPU is as large as {} GiB{}", largest.gib,
                       largest.gib > largest.opening_gib ? ", which an init container ties to one GPU" : "");
  }
  if (std::ranges::any_of(pod.demands, [](const MemoryDemand& demand) { return demand.gib > demand.opening_gib; })) {
    return "the GPU that an init container would get has no room for the containers after it";
  }
  if (pod.demands.size() == 1) return fmt::format("no single GPU has {} GiB free", first.gib);
  std::vector<std::string> sizes(pod.demands.size());
  std::ranges::transform(pod.demands, sizes.begin(),
                         [](const MemoryDemand& demand) { return std::to_string(demand.gib); });
  return fmt::format("shares of {} GiB do not each find a GPU with that much free", join(sizes, " + "));
}

std::string filter_answer(const SharingPod& pod, std::span<const std::string> nodes, std::span<const Fit> fits) {
  std::string passed;
  std::string failed;
  std::map<Fit, std::string> reasons;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    std::string& reason = reasons[fits[at]];
    if (reason.empty() && fits[at] != Fit::kFits) reason = ":" + dump_json(reason_for(fits[at], pod));
    append_entry(fits[at] == Fit::kFits ? passed : failed, "", nodes[at], reason);
  }
  // "Unresolvable", since preemption counts totals alone, and these nodes have the total.
  return fmt::format(R"({{"NodeNames":[{}],"FailedAndUnresolvableNodes":{{{}}}}})", passed, failed);
}

std::string prioritize_answer(std::span<const std::string> nodes, std::span<const int> scores) {
  std::string entries;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    if (scores[at] == 0) continue;
    append_entry(entries, R"({"Host":)", nodes[at], R"(,"Score":)" + std::to_string(scores[at]) + "}");
  }
  return "[" + entries + "]";
}

std::string error_answer(std::string_view message) {
  return dump_json({{"Error", message}});
}

}  // namespace rocport::scheduler
