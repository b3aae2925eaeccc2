#include "agent/metrics/card_readings.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::agent {
namespace {

// The hardware is read once in each interval, on average, and at most this many times in a row.
constexpr std::chrono::seconds kScrapeInterval{2};
constexpr int kScrapeBurst = 10;

std::optional<std::string> read_sensor_file(const std::string& path) {
  // The driver reads registers for it, without asking whether the card is in a reset.
  if (path.ends_with("/pcie_replay_count") && refuses_sensor_reads(parent_of(path))) return std::nullopt;
  return read_attribute(path);
}

// Prometheus would refuse a second series of one name.
void add_once(CardReadings& card, const Reading& reading) {
  const auto same = [&](const Reading& each) { return each.quantity == reading.quantity && each.part == reading.part; };
  if (std::ranges::none_of(card.readings, same)) card.readings.push_back(reading);
}

void add_error_counts(CardReadings& card, const ErrorCounts& errors) {
  const auto add = [&](Quantity quantity, const std::string& block, std::optional<std::uint64_t> count) {
    if (count) add_once(card, {quantity, block, static_cast<double>(*count)});
  };
  for (const auto& [file, each] : errors.blocks) {
    add(Quantity::corrected_errors, each.block, each.corrected);
    add(Quantity::uncorrected_errors, each.block, each.uncorrected);
    add(Quantity::deferred_errors, each.block, each.deferred);
  }
  add(Quantity::bad_pages, "", errors.bad_pages);
}

void add_reading(CardReadings& card, const Sensor& sensor, const std::map<std::string, std::string>& texts) {
  const auto text = texts.find(sensor.path);
  const auto value = text != texts.end() ? sensor_value(sensor, text->second) : std::nullopt;
  if (!value) {
    ++card.unreadable;
    return;
  }
  const auto label = texts.find(sensor.label_path);
  const std::string& part = label != texts.end() && !label->second.empty() ? label->second : sensor.part;
  add_once(card, {sensor.quantity, part, *value});
}

}  // namespace

const SensorReader::Texts& SensorReader::read(const std::set<std::string>& files) {
  const auto now = std::chrono::steady_clock::now();
  if (now < allowed_at_) return texts_;
  allowed_at_ = std::max(allowed_at_, now - (kScrapeBurst - 1) * kScrapeInterval) + kScrapeInterval;
  return texts_ = reader_.read(files, read_sensor_file);
}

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
    const auto signs = node.signs.find(address);
    if (signs != node.signs.end()) add_error_counts(card, signs->second.errors);
    const bool is_silent = signs != node.signs.end() && signs->second.answers.error != 0;
    for (const Sensor& sensor : sensors[at]) {
      if (is_silent && sensor.quantity == Quantity::pcie_replays) continue;
      files.insert(sensor.path);
      if (!sensor.label_path.empty()) files.insert(sensor.label_path);
    }
  }
  const SensorReader::Texts& texts = reader.read(files);
  for (std::size_t at = 0; at < cards.size(); ++at) {
    for (const Sensor& sensor : sensors[at]) add_reading(cards[at], sensor, texts);
  }
  return cards;
}

}  // namespace rocport::agent
