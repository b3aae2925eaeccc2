#include "agent/labels/card_info.hpp"

#include "agent/labels/product.hpp"
#include "core/host/sensors.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::agent {

NodeFacts CardInfoCache::find(const std::vector<Gpu>& gpus, const std::vector<std::string>& rocm_prefixes) {
  NodeFacts facts{.driver_version = read_attribute(paths_.sys + "/module/amdgpu/version").value_or(""),
                  .driver_source_version = read_attribute(paths_.sys + "/module/amdgpu/srcversion").value_or(""),
                  .rocm = find_rocm_trees(paths_, rocm_prefixes)};
  std::map<std::string, CardInfo> present;
  for (const Gpu& gpu : gpus) {
    if (facts.cards.contains(gpu.pci_address)) continue;
    const std::string key = fmt::format("{} {} {} {} {}", gpu.pci_address, gpu.device_id, gpu.gfx_target,
                                        gpu.card->model, facts.driver_source_version);
    const auto known = known_.find(key);
    const bool is_known = known != known_.end();
    const bool asleep = !is_known && !firmware_ && is_asleep(paths_, gpu.pci_address);
    const CardInfo& card = facts.cards[gpu.pci_address] = is_known ? known->second : find_card(gpu, asleep);
    // A sleeper whose family only the driver knows is asked when it wakes.
    if (!asleep || !card.family.empty()) present[key] = card;
  }
  known_ = std::move(present);
  return facts;
}

CardInfo CardInfoCache::find_card(const Gpu& gpu, bool asleep) const {
  const auto has = [&](const char* file) { return status_of(paths_.pci_device(gpu.pci_address) + file).has_value(); };
  CardInfo card{.family = std::string(family_of_target(gpu.gfx_target)),
                .compute_partitioning = has("/available_compute_partition"),
                .memory_partitioning = has("/available_memory_partition")};
  if (!firmware_ && (!card.family.empty() || asleep)) return card;
  try {
    DriverAnswers answers = query_driver(paths_, gpu);
    if (!answers.family.empty()) card.family = answers.family;
    if (firmware_) card.firmware = std::move(answers.firmware);
  } catch (const Error& error) {
    log_event("{} gets no {} labels: {}", gpu.name, firmware_ ? "firmware" : "family", error.what());
  }
  return card;
}

}  // namespace rocport::agent
