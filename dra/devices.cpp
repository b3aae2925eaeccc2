#include "dra/devices.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "dra/claim.hpp"

namespace rocport::dra {
namespace {

constexpr std::size_t kLongestAttribute = 64;

// One value that is too long would have the whole slice refused.
Json text_attribute(std::string_view text) {
  std::string kept(text.substr(0, kLongestAttribute));
  std::ranges::replace_if(
      kept, [](unsigned char each) { return each < ' ' || each > '~'; }, '_');
  return {{"string", kept}};
}

// As AMD's driver spells it.
std::string product_name_of(const Card& card) {
  std::string name = card.product_name;
  std::erase_if(name, [](char each) { return each == '(' || each == ')'; });
  std::ranges::replace(name, ' ', '_');
  return name;
}

// A selector that names a key which one device lacks keeps the pod off every node. So only AMD's own keys, and the
// standard ones, are ever left out.
Json attributes_of(const Gpu& gpu, Sharing sharing, const HostFacts& facts) {
  const Card& card = *gpu.card;
  // A card in no hive is alone in one, so that a constraint on the hive never pairs two such cards.
  const std::string hive = gpu.hive_id != 0 ? fmt::format("0x{:016x}", gpu.hive_id) : "none-" + gpu.pci_address;
  Json attributes = {{"type", text_attribute(gpu.partition ? "amdgpu-partition" : "amdgpu")},
                     {"productName", text_attribute(product_name_of(card))},
                     {"deviceID", text_attribute(fmt::format("0x{:04x}", gpu.device_id))},
                     {"numaNode", {{"int", card.numa_node ? std::int64_t{*card.numa_node} : -1}}},
                     {"name", text_attribute(gpu.name)},
                     {"gfxTarget", text_attribute(gpu.gfx_target)},
                     {"xgmiHive", text_attribute(hive)},
                     {"sharing", text_attribute(node::sharing_name(sharing))},
                     {"resource.kubernetes.io/pciBusID", text_attribute(gpu.pci_address)}};
  if (!card.mode().empty()) attributes["partitionProfile"] = text_attribute(card.mode());
  if (card.numa_node) attributes["resource.kubernetes.io/numaNode"] = {{"int", *card.numa_node}};
  if (const auto root = facts.pcie_roots.find(gpu.pci_address); root != facts.pcie_roots.end()) {
    attributes["resource.kubernetes.io/pcieRoot"] = text_attribute(root->second);
  }
  if (Version version = leading_version(facts.driver_version); !version.empty()) {
    // Only SemVer is accepted, and AMD's versions can have two numbers or four.
    version.resize(3);
    attributes["driverVersion"] = {{"version", version_text(version)}};
  }
  if (!facts.driver_version.empty()) attributes["driverVersionFull"] = text_attribute(facts.driver_version);
  return attributes;
}

Json capacity_entry(std::uint64_t value) {
  return {{"value", std::to_string(value)}};
}

Json only_amount(const char* amount) {
  return {{"default", amount}, {"validValues", Json::array({amount})}};
}

Json device_of(const node::GpuStatus& status, Sharing sharing, const HostFacts& facts) {
  const Gpu& gpu = status.gpu;
  Json device = {{"name", kube::dra_device_name(gpu.name)}, {"attributes", attributes_of(gpu, sharing, facts)}};
  Json capacity = {{"memory", capacity_entry(gpu.vram_bytes.value_or(0))},
                   {"computeUnits", capacity_entry(gpu.cu_count.value_or(0))},
                   {"simdUnits", capacity_entry(gpu.simd_count)}};
  if (sharing != Sharing::none) {
    device["allowMultipleAllocations"] = true;
    // A claim takes all of a capacity that has no policy. These are not handed out, so it may ask for none of them.
    for (Json& each : capacity) each["requestPolicy"] = only_amount("0");
  }
  if (sharing == Sharing::memory) {
    const std::string all = fmt::format("{}Gi", status.capacity.offered_gib);
    Json range = {{"min", "1Gi"}};
    // The server refuses a step that leads past the capacity.
    if (status.capacity.offered_gib > 1) range["step"] = "1Gi";
    capacity["memory"] = {{"value", all}, {"requestPolicy", {{"default", all}, {"validRange", range}}}};
  } else if (sharing == Sharing::time) {
    capacity[std::string(kSlicesCapacity)] = {{"value", std::to_string(status.policy.replicas)},
                                              {"requestPolicy", only_amount("1")}};
  }
  device["capacity"] = std::move(capacity);
  return device;
}

Json taints_for(Fault fault) {
  return Json::array({{{"key", kUnhealthyTaint}, {"value", fault_name(fault)}, {"effect", "NoSchedule"}}});
}

// The scheduler does not weigh one kind of grant against another, so a GPU is offered anew only once it is free.
bool must_wait(const node::GpuStatus& status, Sharing sharing, const NodeState& state, Offer& offer) {
  const std::size_t before = offer.notes.size();
  const std::string& name = status.gpu.name;
  for (const Stranger& each : state.strangers) {
    if (each.gpu == name) offer.notes.insert(fmt::format("{} is not offered while it is held by {}", name, each.who));
  }
  for (const auto& [uid, claim] : state.prepared) {
    for (const kube::ClaimedDevice& device : claim.devices) {
      if (device.gpu != name || device.admin_access) continue;
      if (node::is_of_pool(device.portion, sharing, status.policy.replicas)) continue;
      offer.awaited.insert(uid);
      offer.notes.insert(fmt::format("{} changes its pool once the claim {} has ended, and is not offered meanwhile",
                                     name, claim_text(claim.claim_namespace, claim.name)));
    }
  }
  return offer.notes.size() != before;
}

}  // namespace

HostFacts read_host_facts(const HostPaths& paths, const node::NodeSnapshot& node) {
  HostFacts facts{read_attribute(paths.sys + "/module/amdgpu/version").value_or("")};
  for (const auto& [address, health] : node.cards) {
    const std::string target = read_link(paths.pci_device(address)).value_or("");
    const std::vector<std::string_view> parts = split(target, '/');
    const auto root =
        std::ranges::find_if(parts, [](auto part) { return part.starts_with("pci") && contains(part, ":"); });
    if (root != parts.end()) facts.pcie_roots[address] = *root;
  }
  return facts;
}

Offer make_offer(const NodeState& state, const Features& features) {
  Offer offer;
  for (const node::GpuStatus& each : state.snapshot->gpus) {
    const Sharing sharing = features.shares ? each.policy.sharing : Sharing::none;
    if (sharing != each.policy.sharing) {
      offer.notes.insert(
          "the GPUs of shared pools are offered whole: shares need Kubernetes 1.35, with the feature gate "
          "DRAConsumableCapacity");
    }
    if (!each.is_offered() || !each.is_present() || (!each.health.healthy() && !features.taints)) continue;
    if (must_wait(each, sharing, state, offer) || (sharing == Sharing::memory && each.capacity.offered_gib == 0)) {
      continue;
    }
    Json& device = offer.devices.emplace_back(device_of(each, sharing, state.facts));
    if (!each.health.healthy()) device["taints"] = taints_for(each.health.fault);
  }
  return offer;
}

Json probe_device() {
  return {{"name", "probe"}, {"allowMultipleAllocations", true}, {"taints", taints_for(Fault::vanished)}};
}

Features features_kept(Features features, const Json& sent, const Json& answered) {
  const auto is_kept = [&](std::string_view field) {
    const auto has_it = [&](const Json& device) { return !member(device, field).is_null(); };
    return std::ranges::count_if(sent, has_it) <= std::ranges::count_if(answered, has_it);
  };
  return {features.taints && is_kept("taints"), features.shares && is_kept("allowMultipleAllocations")};
}

bool can_schedule_shares(const Json& version) {
  const auto version_in = [&](const char* major, const char* minor) {
    // Clouds write the minor version as "35+".
    return leading_version(fmt::format("{}.{}", text_member(version, major), text_member(version, minor)));
  };
  const Version emulated = version_in("emulationMajor", "emulationMinor");
  return (emulated.empty() ? version_in("major", "minor") : emulated) >= Version{1, 35};
}

}  // namespace rocport::dra
