#pragma once

#include <cstddef>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/pod.hpp"

// What kube-scheduler asks of the extender.
namespace rocport::scheduler {

// Room for a large pod and for the names of 100,000 nodes.
constexpr std::size_t kMostValues = 250'000;

// No fewer than the values that parsing `text` would make, keys aside.
std::size_t count_values(std::string_view text);

// To be held while a body is read and answered. A value can cost forty times its text, so a body with more than
// kMostValues is refused, and large ones take turns.
[[nodiscard]] std::unique_lock<std::mutex> admit_request(std::string_view body);

// The arguments of /filter and /prioritize.
struct Candidates {
  SharingPod pod;
  std::vector<std::string> nodes;
};

Candidates read_candidates(std::string_view body);

// The arguments of /bind.
struct Binding {
  std::string space;
  std::string name;
  std::string uid;
  std::string node;
};

Binding read_binding(std::string_view body);

}  // namespace rocport::scheduler
