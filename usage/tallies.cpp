#include "usage/tallies.hpp"

#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"
#include "usage/decimal.hpp"

namespace rocport::usage {
namespace {

constexpr std::size_t kMostTallyBytes = 2 * kMiB;
constexpr std::size_t kBytesOfEachTally = 128;

}  // namespace

std::string_view take_names(std::string_view& names, std::size_t count) {
  const std::string_view all = names;
  for (; count > 0; --count) take_field(names, '\0');
  return all.substr(0, all.size() - names.size());
}

std::uint64_t Tallies::number_of(const Tariff& tariff) {
  const auto [entry, is_new] = numbers_.try_emplace(tariff, tariffs_.size());
  if (is_new) tariffs_.push_back(tariff);
  return entry->second;
}

void Tallies::add(std::string_view names, const Figures& figures) {
  key_.assign(names).append(reinterpret_cast<const char*>(&figures.tariff), sizeof figures.tariff);
  const auto [entry, is_new] = sums_.try_emplace(key_, figures);
  if (is_new) {
    bytes_ += key_.size() + kBytesOfEachTally;
    if (bytes_ > kMostTallyBytes) flush();
    return;
  }
  for (const auto figure :
       {&Figures::holdings, &Figures::held, &Figures::unusable, &Figures::busy_ms, &Figures::measured_ms}) {
    entry->second.*figure = checked_narrow(Wide{entry->second.*figure} + figures.*figure);
  }
}

void Tallies::flush() {
  for (const auto& [key, figures] : sums_) sink_({key.data(), key.size() - sizeof figures.tariff}, figures);
  sums_.clear();
  bytes_ = 0;
}

}  // namespace rocport::usage
