#include "usage/coverage.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/utc.hpp"

namespace rocport::usage {
namespace {

// An agent that fails every minute must not bury the other nodes.
constexpr std::size_t kMostGapsNamed = 3;

std::string span_text(std::int64_t start_ms, std::int64_t end_ms) {
  return fmt::format("from {} to {}", utc_text(start_ms / 1000 * 1000), utc_text((end_ms + 999) / 1000 * 1000));
}

std::vector<WatchedTime> gaps_of(NodeCoverage node, const Period& period, GapTolerance tolerance) {
  std::ranges::sort(node.watches, {}, &WatchedTime::start_ms);
  std::vector<WatchedTime> gaps;
  std::optional<std::int64_t> reached = node.began_ms;
  for (const WatchedTime& watch : node.watches) {
    const std::int64_t start_ms = reached.value_or(watch.start_ms);
    const bool hides_an_end = watch.follows_unseen_end && !tolerance.of_unseen_ends;
    const WatchedTime within{std::max(start_ms, period.start()), std::min(watch.start_ms, period.end())};
    if (watch.start_ms - start_ms > (hides_an_end ? 0 : tolerance.milliseconds) && within.start_ms < within.end_ms) {
      gaps.push_back(within);
    }
    reached = std::max(start_ms, watch.end_ms);
  }
  return gaps;
}

}  // namespace

void NodeCoverage::began_by(std::int64_t milliseconds) {
  began_ms = std::min(began_ms.value_or(milliseconds), milliseconds);
}

std::optional<std::int64_t> NodeCoverage::watched_until() const {
  if (watches.empty()) return std::nullopt;
  return std::ranges::max(watches, {}, &WatchedTime::end_ms).end_ms;
}

void Coverage::add(const Loss& loss) {
  if (Loss& known = losses[loss.key]; loss.holdings > known.holdings) known = loss;
}

void Coverage::add(const Coverage& other) {
  for (const auto& [name, node] : other.nodes) {
    NodeCoverage& ours = nodes[name];
    ours.watches.insert(ours.watches.end(), node.watches.begin(), node.watches.end());
    if (node.began_ms) ours.began_by(*node.began_ms);
  }
  for (const auto& [key, loss] : other.losses) add(loss);
  unseen_ends += other.unseen_ends;
}

std::vector<Lapse> find_lapses(const Coverage& coverage, const Period& period, GapTolerance tolerance) {
  std::vector<Lapse> lapses;
  for (const auto& [name, node] : coverage.nodes) {
    const std::vector<WatchedTime> gaps = gaps_of(node, period, tolerance);
    for (std::size_t at = 0; at < std::min(gaps.size(), kMostGapsNamed); ++at) {
      std::string message = "has no record " + span_text(gaps[at].start_ms, gaps[at].end_ms);
      if (at + 1 == kMostGapsNamed && gaps.size() > kMostGapsNamed) {
        message += fmt::format(", nor in {} later gaps", gaps.size() - kMostGapsNamed);
      }
      lapses.push_back({name, "gap", message});
    }
  }
  for (const auto& [key, loss] : coverage.losses) {
    if (loss.start_ms >= period.end() || loss.end_ms < period.start()) continue;
    lapses.push_back({loss.node, "loss",
                      fmt::format("lost {} holdings {}, when there was no room to keep them", loss.holdings,
                                  span_text(loss.start_ms, loss.end_ms))});
  }
  return lapses;
}

}  // namespace rocport::usage
