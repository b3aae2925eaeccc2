#include "node/card_memory.hpp"

#include <fmt/core.h>

#include "core/holdings/node_records.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::node {

CardMemory::CardMemory(const HostPaths& paths, ModelFinder find_model)
    : path_(paths.node_records() + "/cards.json"), find_model_(std::move(find_model)) {
  const Json stored = read_node_record(path_);
  for (const auto& fact : stored.items()) facts_[fact.key()] = text_member(stored, fact.key());
}

void CardMemory::complete(Inventory& inventory, const std::set<std::string>& changing) {
  const Facts before = facts_;
  std::shared_ptr<Card> card;
  for (Gpu& gpu : inventory.gpus) {
    if (!card || card->pci_address != gpu.pci_address) {
      card = std::make_shared<Card>(*gpu.card);
      card->changing = changing.contains(gpu.pci_address);
      // A partition's size tells one compute mode from another.
      const std::string identity = fmt::format("{} {:04x} {} ", gpu.pci_address, gpu.device_id, gpu.simd_count);
      const auto recall = [&](const char* fact, const std::string& read) {
        std::string& known = facts_[identity + fact];
        return read.empty() ? known : known = read;
      };
      card->compute_partition = recall("compute_partition", card->compute_partition);
      card->memory_partition = recall("memory_partition", card->memory_partition);
      card->model = card->product_name = recall("product_name", card->product_name);
      card->gtt_bytes = parse_number(recall("gtt_bytes", card->gtt_bytes ? std::to_string(*card->gtt_bytes) : ""));
      card->unified_memory = !recall("unified_memory", card->unified_memory ? "yes" : "").empty();
      if (card->model.empty() && find_model_) {
        card->model = models_.contains(identity) ? models_[identity] : models_[identity] = find_model_(gpu);
      }
    }
    gpu.card = card;
  }
  if (facts_ != before) write_node_record(path_, dump_json(facts_));
}

}  // namespace rocport::node
