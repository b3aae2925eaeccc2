#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/host/paths.hpp"

// Where a card's measurements are and what their text means. Reading is left to the caller, since a read can hang.
namespace rocport::inline core {

// In base units: ratios, bytes, degrees Celsius, watts, hertz, volts, transfers per second.
enum class Quantity {
  busy,
  memory_busy,
  vram_size,
  vram_used,
  gtt_size,
  gtt_used,
  temperature,
  critical_temperature,
  power,
  power_cap,
  clock,
  voltage,
  fan_speed,
  link_speed,
  max_link_speed,
  link_width,
  max_link_width,
  pcie_replays,
  pcie_errors,
  // These four are no sensors. They are among the signs of health, whose reads are paced.
  corrected_errors,
  uncorrected_errors,
  deferred_errors,
  bad_pages,
};

struct Sensor {
  Quantity quantity;
  std::string path;
  // How many of the file's units make one base unit.
  double units = 1;
  // In a file of several lines, what precedes the number.
  std::string key;
  // Tells a card's sensors of one quantity apart: "umc", "fatal", "temp2".
  std::string part;
  // A file with a better name for the part, such as "junction"; empty for none.
  std::string label_path;
};

// Whether runtime power management has put the card to sleep, or is about to.
bool is_asleep(const HostPaths& paths, const std::string& pci_address);

// Only files that exist. For a card that is `asleep`, only those that the kernel answers without waking it.
std::vector<Sensor> find_sensors(const HostPaths& paths, const std::string& pci_address, bool asleep);

// Nothing if the text holds no such number, as when the driver writes a sentence there.
std::optional<double> sensor_value(const Sensor& sensor, std::string_view text);

}  // namespace rocport::core
