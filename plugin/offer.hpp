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

// The resource of a GPU that is not shared by memory: of the whole GPU, or of its time slices.
std::string whole_resource_name(const Gpu& gpu, Naming naming);

// Under Naming::single one unit must mean one thing, so only the cards of one partition mode are offered. It stays
// `earlier` for as long as a card has that, and is otherwise the mode of most cards.
std::string choose_single_mode(const node::NodeSnapshot& node, const std::string& earlier);

// Whether it is left out of amd.com/gpu for its card's mode.
bool is_in_other_mode(const node::GpuStatus& gpu, const std::string& single_mode);

// A list that is too long for the kubelet is an error.
Resources offer_resources(const node::NodeSnapshot& node, Naming naming, const std::string& single_mode = "");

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
