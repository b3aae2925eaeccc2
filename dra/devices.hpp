#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>

#include "core/sys/json.hpp"
#include "dra/bookings.hpp"

// The node's GPUs as devices of a ResourceSlice.
namespace rocport::dra {

// The key of a taint, whose value is the fault's name.
constexpr std::string_view kUnhealthyTaint = "gpu.amd.com/unhealthy";
constexpr std::string_view kSlicesCapacity = "slices";

// What the cluster can do.
struct Features {
  bool taints = false;
  bool shares = false;

  bool operator==(const Features&) const = default;
};

// What a device tells beyond the snapshot.
struct HostFacts {
  // Empty for the kernel's own amdgpu.
  std::string driver_version;
  // As "pci0000:3a", by the card's address.
  std::map<std::string, std::string> pcie_roots;
};

HostFacts read_host_facts(const HostPaths& paths, const node::NodeSnapshot& node);

struct NodeState {
  std::shared_ptr<const node::NodeSnapshot> snapshot;
  HostFacts facts;
  kube::PreparedClaims prepared;
  Strangers strangers;
};

struct Offer {
  // In index order, which is the order in which the scheduler hands them out.
  Json devices = Json::array();
  // A line for each thing that is not offered as the settings say.
  std::set<std::string> notes;
  // The UIDs of the claims that keep a GPU from its new pool.
  std::set<std::string> awaited;
};

Offer make_offer(const NodeState& state, const Features& features);

// A device that uses every feature. The API server drops in silence the fields of those that are off.
Json probe_device();

// `features` without those whose fields are in the devices that were sent, and not in those that came back.
Features features_kept(Features features, const Json& sent, const Json& answered);

// By the API server's /version. Before 1.35 a claim for several devices, some of them shared, crashes the scheduler.
bool can_schedule_shares(const Json& version);

}  // namespace rocport::dra
