#pragma once

#include <string>
#include <vector>

#include "core/host/sensors.hpp"
#include "core/sys/timed_reader.hpp"
#include "node/snapshot.hpp"

namespace rocport::agent {

using SensorReader = TimedReader<std::string>;

struct Reading {
  Quantity quantity;
  std::string part;
  double value = 0;
};

struct CardReadings {
  std::string pci_address;
  bool asleep = false;
  std::vector<Reading> readings;
  // Sensors whose file failed, hung or held no number.
  unsigned unreadable = 0;
};

// The present values of the cards' sensors. A card that sleeps is not woken.
std::vector<CardReadings> read_cards(const HostPaths& paths, const node::NodeSnapshot& node, SensorReader& reader);

}  // namespace rocport::agent
