#include "core/host/health.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "core/host/sensors.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::inline core {
namespace {

// Reading a sensor restarts the five seconds after which an idle GPU sleeps, so one that may sleep is asked rarely.
constexpr std::chrono::seconds kSleeperProbeInterval{30};

using ErrorCounts = std::map<std::string, std::uint64_t>;

// During a reset a counter holds a sentence instead of "ue: N"; what it said before then stands.
ErrorCounts read_uncorrectable(const std::string& ras_folder, const ErrorCounts& before) {
  ErrorCounts counts;
  for (const Sensor& sensor : find_ras_sensors(ras_folder)) {
    if (sensor.quantity != Quantity::uncorrected_errors) continue;
    const std::string file = base_name(sensor.path);
    if (const auto count = sensor_value(sensor, read_attribute(sensor.path).value_or("")); count >= 0 && count < 1e19) {
      counts[file] = static_cast<std::uint64_t>(*count);
    } else if (const auto known = before.find(file); known != before.end()) {
      counts.insert(*known);
    }
  }
  return counts;
}

}  // namespace

bool refuses_sensor_reads(const std::string& device) {
  return !read_attribute(device + "/gpu_busy_percent") && (errno == EPERM || errno == EBUSY);
}

std::string_view fault_name(Fault fault) {
  switch (fault) {
    case Fault::vanished:
      return "vanished";
    case Fault::uncorrectable_errors:
      return "uncorrectable_errors";
    case Fault::lasting_reset:
      return "lasting_reset";
    case Fault::none:
      break;
  }
  return "none";
}

std::optional<HealthWatch::Signs> HealthWatch::read_signs(const std::string& device, Signs signs, Time now) {
  const std::string power = read_attribute(device + "/power/runtime_status").value_or("active");
  bool answers = power != "error";
  if (power == "active" || power == "unsupported") {
    try {
      signs.uncorrectable = read_uncorrectable(device + "/ras", signs.uncorrectable);
    } catch (const Error&) {
      // Missing data is no fault.
    }
    if (now >= signs.next_probe) {
      answers = !refuses_sensor_reads(device);
      if (answers && read_attribute(device + "/power/control") == "auto") {
        signs.next_probe = now + kSleeperProbeInterval;
      }
    }
  }
  signs.silent_since = answers ? std::nullopt : std::optional(signs.silent_since.value_or(now));
  return signs;
}

std::map<std::string, Health> HealthWatch::check(const std::set<std::string>& cards, Time now) {
  std::set<std::string> folders;
  std::map<std::string, Signs> before;
  for (const std::string& address : cards) {
    const std::string& folder = *folders.insert(paths_.pci_device(address)).first;
    before[folder] = signs_[folder];
  }
  signs_ = reader_.read(
      folders, [before, now](const std::string& folder) { return read_signs(folder, before.at(folder), now); });
  std::map<std::string, Health> verdicts;
  for (const std::string& address : cards) {
    const auto [entry, hangs] = signs_.insert(*before.find(paths_.pci_device(address)));
    Signs& signs = entry->second;
    if (hangs) signs.silent_since = signs.silent_since.value_or(now);
    const auto errors = std::ranges::find_if(signs.uncorrectable, [](const auto& file) { return file.second != 0; });
    Health& health = verdicts[address];
    if (errors != signs.uncorrectable.end()) {
      health = {Fault::uncorrectable_errors,
                fmt::format("ras/{} counts {} uncorrectable errors; reloading the driver clears them", errors->first,
                            errors->second)};
    } else if (signs.silent_since && now - *signs.silent_since >= kLastingReset) {
      health = {Fault::lasting_reset, "it does not answer, as in a reset that does not end; see the kernel log"};
    }
  }
  return verdicts;
}

}  // namespace rocport::core
