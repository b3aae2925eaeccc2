#pragma once

#include <chrono>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"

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

struct WatchedGpu {
  // As last seen, if it has vanished.
  Gpu gpu;
  Health health;
};

// An ordinary reset is over well within this.
constexpr std::chrono::seconds kLastingReset{20};

// Judges each GPU from sysfs. A fault ends when its sign does, missing data is no fault, and no GPU is woken or kept
// from sleeping. Errors and resets belong to the card, so all its partitions share them. A card whose files hang
// holds up one check for two seconds, and then counts as one that does not answer.
class HealthWatch {
 public:
  using Time = std::chrono::steady_clock::time_point;

  explicit HealthWatch(HostPaths paths, std::chrono::seconds lasting_reset = kLastingReset)
      : paths_(std::move(paths)), lasting_reset_(lasting_reset) {}

  // Call it every few seconds with the latest inventory, of Detail::full. It returns those GPUs and, as vanished, the
  // ones of earlier calls, in PCI order. A GPU that was repartitioned or passed to a virtual machine is forgotten.
  // A vanished GPU keeps its index here, so that the next one does not slip into its pool while a pod holds it.
  const std::vector<WatchedGpu>& check(const Inventory& inventory, Time now = std::chrono::steady_clock::now());

 private:
  struct Signs {
    // By RAS file, as last read.
    std::map<std::string, std::uint64_t> uncorrectable;
    bool answers = true;
    Time next_probe;
  };

  struct Card {
    Signs signs;
    // Still valid while a read hangs.
    std::future<Signs> reading;
    std::optional<Time> silent_since;
  };

  static Signs read_signs(const std::string& device, Signs before, Time now);
  Health check_card(const std::string& address, Time now);

  HostPaths paths_;
  std::chrono::seconds lasting_reset_;
  std::map<std::string, Card> cards_;
  std::vector<WatchedGpu> gpus_;
};

}  // namespace rocport::core
