#pragma once

#include <string>
#include <vector>

#include "core/host/sensors.hpp"
#include "core/sys/timed_reader.hpp"
#include "node/snapshot.hpp"

namespace rocport::agent {

// Most sensors are requests to a card's firmware. A few scrapers each get fresh values, and a flood of scrapes gets the
// last ones again.
class SensorReader {
 public:
  using Texts = TimedReader<std::string>::Results;

  // By path, those that answered.
  const Texts& read(const std::set<std::string>& files);

 private:
  TimedReader<std::string> reader_{std::chrono::seconds(1), TimedReader<std::string>::Late::dropped};
  Texts texts_;
  std::chrono::steady_clock::time_point allowed_at_;
};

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

// The present values of the cards' sensors, and the snapshot's counts of errors. A card that sleeps is not woken.
std::vector<CardReadings> read_cards(const HostPaths& paths, const node::NodeSnapshot& node, SensorReader& reader);

}  // namespace rocport::agent
