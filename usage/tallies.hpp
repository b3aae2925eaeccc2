#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace rocport::usage {

// What a price and an exact sum need to know of some time on a GPU.
struct Tariff {
  std::string model;
  std::string device_id;
  std::string gfx_target;
  // Figures count in milliseconds of this fraction of a physical GPU.
  std::uint64_t denominator = 1;

  auto operator<=>(const Tariff&) const = default;
};

// Whole numbers, so that the figures of many nodes add up with nothing rounded.
struct Figures {
  std::uint64_t tariff = 0;
  std::uint64_t holdings = 0;
  std::uint64_t held = 0;
  std::uint64_t unusable = 0;
  std::uint64_t busy_ms = 0;
  std::uint64_t measured_ms = 0;
};

// Takes the first `count` off names that are each followed by a zero byte, and returns them.
std::string_view take_names(std::string_view& names, std::size_t count);

// Adds up figures of equal names and tariff, in bounded memory: when it is full, it hands on all that it has.
// `names` are one for each name of the grouping, each followed by a zero byte.
class Tallies {
 public:
  using Sink = std::function<void(std::string_view names, const Figures& figures)>;

  explicit Tallies(Sink sink) : sink_(std::move(sink)) {}

  // Its place in tariffs().
  std::uint64_t number_of(const Tariff& tariff);
  const std::vector<Tariff>& tariffs() const { return tariffs_; }

  void add(std::string_view names, const Figures& figures);
  void flush();

 private:
  Sink sink_;
  std::vector<Tariff> tariffs_;
  std::map<Tariff, std::uint64_t> numbers_;
  // By the names, and the tariff's number after them.
  std::unordered_map<std::string, Figures> sums_;
  std::string key_;
  std::size_t bytes_ = 0;
};

}  // namespace rocport::usage
