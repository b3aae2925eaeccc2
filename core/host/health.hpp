#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "core/host/paths.hpp"
#include "core/sys/timed_reader.hpp"

namespace rocport::inline core {

enum class Fault { none, vanished, uncorrectable_errors, lasting_reset };

// The enumerator's own name, fit for a metric's label.
std::string_view fault_name(Fault fault);

struct Health {
  Fault fault = Fault::none;
  // For people, with the remedy. Empty when healthy.
  std::string reason;

  bool healthy() const { return fault == Fault::none; }
};

// The driver has no reset counter, but while it resets a card it refuses sensor reads. `device` is the card's folder.
bool refuses_sensor_reads(const std::string& device);

// An ordinary reset is over well within this.
constexpr std::chrono::seconds kLastingReset{20};

// Judges each card from sysfs. A fault ends when its sign does, missing data is no fault, and no card is woken or kept
// from sleeping. A card whose files hang holds up one check for two seconds, and then counts as one that does not
// answer.
class HealthWatch {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit HealthWatch(HostPaths paths) : paths_(std::move(paths)) {}

  // Call it every few seconds. Cards go by their PCI addresses.
  std::map<std::string, Health> check(const std::set<std::string>& cards, Time now = std::chrono::steady_clock::now());

 private:
  struct Signs {
    // By RAS file, as last read.
    std::map<std::string, std::uint64_t> uncorrectable;
    Time next_probe;
    std::optional<Time> silent_since;
  };

  static std::optional<Signs> read_signs(const std::string& device, Signs signs, Time now);

  HostPaths paths_;
  // By the card's folder.
  std::map<std::string, Signs> signs_;
  TimedReader<Signs> reader_{std::chrono::seconds(2), TimedReader<Signs>::Late::kept};
};

}  // namespace rocport::core
