#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "node/snapshot.hpp"

// Which GPUs the node offers under which resource name.
namespace rocport::plugin {

// AMD's strategies: everything as amd.com/gpu, or one resource for each partition mode.
enum class Naming { single, mixed };

// An id that a pod has of a GPU which waits to change pool. It is listed, but granted no more.
struct LeavingId {
  std::string gpu_name;
  bool healthy = false;
  std::optional<unsigned> numa_node;
};

struct Resource {
  // As "amd.com/gpu".
  std::string name;
  // In index order, which decides between GPUs that fit a share equally well.
  std::vector<node::GpuStatus> gpus;
  bool card_nodes = false;
  // Why, by device id: whole GPUs that are listed as unhealthy because they are occupied.
  std::map<std::string, std::string> withheld;
  std::map<std::string, LeavingId, std::less<>> leaving;
  // If not empty, why every request is refused.
  std::string refusal;

  bool is_shared() const;
  bool has_whole_gpus() const;
};

// By name.
using Resources = std::map<std::string, Resource>;

// That of its slices too.
std::string whole_resource_name(const Gpu& gpu, Naming naming);

// Several partition modes under Naming::single are an error, and so is a list too long for the kubelet.
Resources offer_resources(const node::NodeSnapshot& node, Naming naming);

// What the kubelet counts: a GPU, a partition, a time slice or one GiB.
struct ListedDevice {
  std::string id;
  bool healthy = true;
  std::optional<unsigned> numa_node;

  bool operator==(const ListedDevice&) const = default;
};

std::vector<ListedDevice> list_devices(const Resource& resource);

// "amd.com/gpu: 7 of 8 healthy".
std::string summary_of(const Resource& resource);

}  // namespace rocport::plugin
