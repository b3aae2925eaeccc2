#include "agent/metrics/card_readings.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::agent {
namespace {

void add_reading(CardReadings& card, const Sensor& sensor, const std::map<std::string, std::string>& texts) {
  const auto text = texts.find(sensor.path);
  const auto value = text != texts.end() ? sensor_value(sensor, text->second) : std::nullopt;
  if (!value) {
    ++card.unreadable;
    return;
  }
  const auto label = texts.find(sensor.label_path);
  const std::string& part = label != texts.end() && !label->second.empty() ? label->second : sensor.part;
  // Prometheus would refuse a second series of one name.
  const auto same = [&](const Reading& each) { return each.quantity == sensor.quantity && each.part == part; };
  if (std::ranges::none_of(card.readings, same)) card.readings.push_back({sensor.quantity, part, *value});
}

}  // namespace

std::vector<CardReadings> read_cards(const HostPaths& paths, const node::NodeSnapshot& node, SensorReader& reader) {
  std::vector<CardReadings> cards;
  std::vector<std::vector<Sensor>> sensors(node.cards.size());
  std::set<std::string> files;
  for (const auto& [address, health] : node.cards) {
    const std::size_t at = cards.size();
    CardReadings& card = cards.emplace_back(CardReadings{address, is_asleep(paths, address)});
    try {
      sensors[at] = find_sensors(paths, card.pci_address, card.asleep);
    } catch (const Error&) {
      ++card.unreadable;
    }
    for (const Sensor& sensor : sensors[at]) {
      files.insert(sensor.path);
      if (!sensor.label_path.empty()) files.insert(sensor.label_path);
    }
  }
  const std::map<std::string, std::string> texts =
      reader.read(files, [](const std::string& path) { return read_attribute(path); });
  for (std::size_t at = 0; at < cards.size(); ++at) {
    for (const Sensor& sensor : sensors[at]) add_reading(cards[at], sensor, texts);
  }
  return cards;
}

}  // namespace rocport::agent
