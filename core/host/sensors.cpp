#include "core/host/sensors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/host/pci.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

struct CardFile {
  std::string_view name;
  Quantity quantity;
  double units = 1;
  // A counter in the kernel's memory, which needs no word with the card.
  bool passive = false;
  std::string_view key;
  std::string_view part;
};

// Never pcie_bw, which sleeps for a second, nor xgmi_error, which a read clears.
constexpr std::array<CardFile, 14> kCardFiles = {{
    {"gpu_busy_percent", Quantity::busy, 100},
    {"mem_busy_percent", Quantity::memory_busy, 100},
    {"mem_info_vram_total", Quantity::vram_size, 1, true},
    {"mem_info_vram_used", Quantity::vram_used, 1, true},
    {"mem_info_gtt_total", Quantity::gtt_size, 1, true},
    {"mem_info_gtt_used", Quantity::gtt_used, 1, true},
    {"current_link_speed", Quantity::link_speed, 1e-9},
    {"max_link_speed", Quantity::max_link_speed, 1e-9},
    {"current_link_width", Quantity::link_width},
    {"max_link_width", Quantity::max_link_width},
    {"pcie_replay_count", Quantity::pcie_replays},
    {"aer_dev_correctable", Quantity::pcie_errors, 1, true, "TOTAL_ERR_COR", "correctable"},
    {"aer_dev_nonfatal", Quantity::pcie_errors, 1, true, "TOTAL_ERR_NONFATAL", "nonfatal"},
    {"aer_dev_fatal", Quantity::pcie_errors, 1, true, "TOTAL_ERR_FATAL", "fatal"},
}};

// hwmon's files are named as "temp2_input": a kind, a channel and an item.
struct HwmonFile {
  std::string_view kind;
  std::string_view item;
  Quantity quantity;
  double units = 1;
  bool labelled = false;
};

constexpr std::array<HwmonFile, 8> kHwmonFiles = {{
    {"temp", "input", Quantity::temperature, 1e3, true},
    {"temp", "crit", Quantity::critical_temperature, 1e3, true},
    {"freq", "input", Quantity::clock, 1, true},
    {"in", "input", Quantity::voltage, 1e3, true},
    {"power", "average", Quantity::power, 1e6},
    {"power", "input", Quantity::power, 1e6},
    {"power", "cap", Quantity::power_cap, 1e6},
    {"fan", "input", Quantity::fan_speed},
}};

void add_hwmon_sensors(std::vector<Sensor>& sensors, const std::string& folder) {
  const std::vector<std::string> names = list_directory(folder);
  for (const std::string& name : names) {
    std::string_view item = name;
    const std::string channel(take_field(item, '_'));
    const auto* file = std::ranges::find_if(
        kHwmonFiles, [&](const HwmonFile& each) { return each.item == item && number_after(each.kind, channel); });
    if (file == kHwmonFiles.end()) continue;
    Sensor sensor{file->quantity, fmt::format("{}/{}", folder, name), file->units};
    if (file->labelled) {
      sensor.part = channel;
      if (std::ranges::binary_search(names, channel + "_label")) {
        sensor.label_path = fmt::format("{}/{}_label", folder, channel);
      }
    } else if (std::ranges::count(sensors, file->quantity, &Sensor::quantity) != 0) {
      // The first by name stands for the card: power1_average, else power1_input.
      continue;
    }
    sensors.push_back(std::move(sensor));
  }
}

// A discrete GPU sits behind a PCIe switch inside its own package, so its own link says nothing of the slot.
std::string folder_at_slot(const std::string& device) {
  std::string folder = device;
  for (std::string above = parent_of(real_path(device).value_or(device));
       read_attribute(above + "/vendor") == fmt::format("{:#06x}", kAmdVendor); above = parent_of(above)) {
    folder = above;
  }
  return folder;
}

}  // namespace

bool is_asleep(const HostPaths& paths, const std::string& pci_address) {
  return read_attribute(paths.pci_device(pci_address) + "/power/runtime_status").value_or("").starts_with("suspend");
}

std::vector<Sensor> find_sensors(const HostPaths& paths, const std::string& pci_address, bool asleep) {
  const std::string folder = paths.pci_device(pci_address);
  const std::vector<std::string> names = list_directory(folder);
  const std::string slot = folder_at_slot(folder);
  std::vector<Sensor> sensors;
  for (const CardFile& file : kCardFiles) {
    if ((asleep && !file.passive) || !std::binary_search(names.begin(), names.end(), file.name)) continue;
    const std::string& home = contains(file.name, "_link_") ? slot : folder;
    sensors.push_back({file.quantity, fmt::format("{}/{}", home, file.name), file.units, std::string(file.key),
                       std::string(file.part)});
  }
  if (asleep) return sensors;
  for (const std::string& hwmon : list_directory(folder + "/hwmon")) {
    add_hwmon_sensors(sensors, fmt::format("{}/hwmon/{}", folder, hwmon));
  }
  return sensors;
}

std::optional<double> sensor_value(const Sensor& sensor, std::string_view text) {
  while (!text.empty()) {
    std::string_view line = take_field(text, '\n');
    if (!line.starts_with(sensor.key)) continue;
    line = trim(line.substr(sensor.key.size()));
    // A unit may follow, as in "16.0 GT/s PCIe".
    const std::string_view number = take_field(line, ' ');
    double value = 0;
    const auto [end, error] = std::from_chars(number.data(), number.data() + number.size(), value);
    if (error != std::errc() || end != number.data() + number.size() || !std::isfinite(value)) break;
    return sensor.units < 1 ? std::round(value / sensor.units) : value / sensor.units;
  }
  return std::nullopt;
}

}  // namespace rocport::core
