#include "cli/top/gauges.hpp"

#include <algorithm>
#include <cmath>

#include "core/host/sensors.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::cli {
namespace {

// Each reading restarts the five seconds after which an idle card goes to sleep.
constexpr std::chrono::seconds kIdleCardsRest{7};

// A value outside what the quantity can be is the firmware's way to say that it has none.
void read_gauge(CardGauges& gauges, const Sensor& sensor) {
  const auto read = [&](double least, double most) {
    const auto value = sensor_value(sensor, read_attribute(sensor.path).value_or(""));
    return value >= least && value <= most ? value : std::nullopt;
  };
  switch (sensor.quantity) {
    case Quantity::busy:
      if (const auto ratio = read(0, 1)) gauges.busy_percent = std::lround(*ratio * 100);
      break;
    case Quantity::power:
      gauges.watts = read(0, 9999);
      break;
    case Quantity::temperature:
      gauges.celsius = std::max(gauges.celsius, read(-99, 250));
      break;
    case Quantity::vram_used:
      gauges.vram_used = read(0, 1e18);
      break;
    case Quantity::gtt_used:
      gauges.gtt_used = read(0, 1e18);
      break;
    default:
      break;
  }
}

}  // namespace

GaugeReader::Reading GaugeReader::read_one(const HostPaths& paths, const std::string& card, const Reading& last,
                                           Time now) {
  Reading reading{{.asleep = is_asleep(paths, card)}};
  const bool rests = !reading.gauges.asleep && now < last.rests_until;
  if (rests) reading = last;
  try {
    for (const Sensor& sensor : find_sensors(paths, card, reading.gauges.asleep || rests)) {
      read_gauge(reading.gauges, sensor);
    }
  } catch (const Error&) {
    // The card is going away.
  }
  if (!reading.gauges.asleep && !rests && reading.gauges.busy_percent.value_or(0) == 0 &&
      read_attribute(paths.pci_device(card) + "/power/control") == "auto") {
    reading.rests_until = now + kIdleCardsRest;
  }
  return reading;
}

std::map<std::string, CardGauges> GaugeReader::read(const std::set<std::string>& cards,
                                                    const std::set<std::string>& at_work, Time now) {
  std::erase_if(last_, [&](const auto& each) { return at_work.contains(each.first); });
  last_ = reader_.read(cards, [paths = paths_, before = last_, now](const std::string& card) {
    return std::optional(read_one(paths, card, before.contains(card) ? before.at(card) : Reading(), now));
  });
  std::map<std::string, CardGauges> gauges;
  for (const std::string& card : cards) {
    gauges[card] = last_.contains(card) ? last_[card].gauges : CardGauges{.silent = true};
  }
  return gauges;
}

}  // namespace rocport::cli
