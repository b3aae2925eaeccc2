#include "core/host/placement.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "core/sys/error.hpp"

namespace rocport::inline core {
namespace {

// Machines that exist need a few thousand. Past this the best so far stands, and the first tried is the greedy choice.
constexpr unsigned kMostSearchSteps = 1 << 14;

// The partitions of one physical GPU are interchangeable, so the search only decides how many each card gives.
struct CardChoice {
  GpuSet free;
  std::size_t required = 0;
  std::size_t taken = 0;
  // Numbered from 0. A card in no hive is a hive of its own.
  std::size_t hive = 0;
  std::size_t numa = 0;
  bool in_hive = false;
};

bool interchangeable(const CardChoice& one, const CardChoice& other) {
  return one.free.size() == other.free.size() && one.required == other.required && one.numa == other.numa &&
         (one.hive == other.hive || (!one.in_hive && !other.in_hive));
}

template <typename Key>
std::size_t number_of(std::map<Key, std::size_t>& numbers, const Key& key) {
  return numbers.emplace(key, numbers.size()).first->second;
}

// The fullest cards of the fullest hives and NUMA nodes come first, with interchangeable ones side by side.
std::vector<CardChoice> group_by_card(const GpuSet& free, const GpuSet& required) {
  GpuSet all = free;
  all.insert(all.end(), required.begin(), required.end());
  std::ranges::sort(all, {}, &Gpu::index);
  all.erase(std::unique(all.begin(), all.end()), all.end());

  std::vector<CardChoice> cards;
  std::map<std::pair<std::uint64_t, std::size_t>, std::size_t> hives;
  std::map<std::optional<unsigned>, std::size_t> numa_nodes;
  std::vector<std::size_t> in_hive(all.size());
  std::vector<std::size_t> on_numa(all.size());
  const Gpu* previous = nullptr;
  for (const Gpu* gpu : all) {
    if (previous == nullptr || previous->pci_address != gpu->pci_address) {
      cards.push_back({.hive = number_of(hives, {gpu->hive_id, gpu->hive_id == 0 ? cards.size() : 0}),
                       .numa = number_of(numa_nodes, gpu->card->numa_node),
                       .in_hive = gpu->hive_id != 0});
    }
    CardChoice& card = cards.back();
    if (std::ranges::count(required, gpu) != 0) {
      ++card.required;
    } else {
      card.free.push_back(gpu);
    }
    ++in_hive[card.hive];
    ++on_numa[card.numa];
    previous = gpu;
  }
  std::ranges::stable_sort(cards, std::greater(), [&](const CardChoice& card) {
    return std::tuple(card.required, card.free.size(), in_hive[card.hive], card.in_hive ? ~card.hive : 0,
                      on_numa[card.numa], ~card.numa);
  });
  return cards;
}

// Pairs grow with the square, so a best choice takes all or nothing of every card but one.
class PlacementSearch {
 public:
  PlacementSearch(std::vector<CardChoice> cards, std::size_t wanted)
      : cards_(std::move(cards)), in_hive_(cards_.size()), on_numa_(cards_.size()) {
    take_cards_from(0, wanted);
  }

  GpuSet chosen() const {
    GpuSet gpus;
    for (std::size_t at = 0; at < cards_.size(); ++at) {
      std::copy_n(cards_[at].free.begin(), best_taken_[at], std::back_inserter(gpus));
    }
    return gpus;
  }

 private:
  // Pairs on one card, in one hive and on one NUMA node.
  using Pairs = std::array<std::size_t, 3>;

  bool repeats_an_untaken_card(std::size_t at) const {
    return at > 0 && cards_[at - 1].taken == 0 && interchangeable(cards_[at - 1], cards_[at]);
  }

  void take_cards_from(std::size_t first, std::size_t wanted) {
    if (wanted == 0) return keep_if_best();
    if (++steps_ > kMostSearchSteps) return;
    for (std::size_t at = first; at < cards_.size(); ++at) {
      CardChoice& card = cards_[at];
      if (card.free.empty() || card.free.size() > wanted || repeats_an_untaken_card(at)) continue;
      card.taken = card.free.size();
      take_cards_from(at + 1, wanted - card.taken);
      card.taken = 0;
    }
    for (std::size_t at = 0; at < cards_.size() && steps_ <= kMostSearchSteps; ++at) {
      CardChoice& card = cards_[at];
      if (card.taken != 0 || card.free.size() <= wanted || repeats_an_untaken_card(at)) continue;
      card.taken = wanted;
      keep_if_best();
      card.taken = 0;
    }
  }

  template <typename Count>
  Pairs count_pairs(const Count& gpus_of) {
    std::ranges::fill(in_hive_, 0);
    std::ranges::fill(on_numa_, 0);
    Pairs pairs{};
    for (const CardChoice& card : cards_) {
      const std::size_t gpus = gpus_of(card);
      const std::size_t within = gpus * (gpus - 1) / 2;
      pairs[0] += within;
      pairs[1] += within + gpus * in_hive_[card.hive];
      pairs[2] += within + gpus * on_numa_[card.numa];
      in_hive_[card.hive] += gpus;
      on_numa_[card.numa] += gpus;
    }
    return pairs;
  }

  void keep_if_best() {
    ++steps_;
    const std::pair score(count_pairs([](const CardChoice& card) { return card.required + card.taken; }),
                          count_pairs([](const CardChoice& card) { return card.free.size() - card.taken; }));
    if (!best_taken_.empty() && score <= best_score_) return;
    best_score_ = score;
    best_taken_.clear();
    for (const CardChoice& card : cards_) best_taken_.push_back(card.taken);
  }

  std::vector<CardChoice> cards_;
  std::vector<std::size_t> in_hive_;
  std::vector<std::size_t> on_numa_;
  std::vector<std::size_t> best_taken_;
  std::pair<Pairs, Pairs> best_score_;
  unsigned steps_ = 0;
};

}  // namespace

GpuSet choose_connected_gpus(const GpuSet& free, std::size_t count, const GpuSet& required) {
  std::vector<CardChoice> cards = group_by_card(free, required);
  std::size_t available = required.size();
  for (const CardChoice& card : cards) available += card.free.size();
  if (count < required.size()) fail("{} GPUs are wanted, but {} must be included", count, required.size());
  if (count > available) fail("{} GPUs are wanted, but only {} are free", count, available);
  GpuSet gpus = PlacementSearch(std::move(cards), count - required.size()).chosen();
  gpus.insert(gpus.end(), required.begin(), required.end());
  std::ranges::sort(gpus, {}, &Gpu::index);
  return gpus;
}

}  // namespace rocport::core
