#include "agent/recorder/activity.hpp"

#include "core/host/sensors.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// Each reading restarts the five seconds after which an idle card goes to sleep.
constexpr std::chrono::seconds kSamplingInterval{7};

}  // namespace

const BusyGpus& ActivitySampler::sample(const node::NodeSnapshot& node, const std::set<std::string>& held) {
  const auto now = std::chrono::steady_clock::now();
  if (now < due_ && held == held_) return busy_;
  due_ = now + kSamplingInterval;
  held_ = held;
  std::set<std::string> cards;
  for (const node::GpuStatus& each : node.gpus) {
    if (held.contains(each.gpu.name)) cards.insert(each.gpu.pci_address);
  }
  const auto percent = reader_.read(cards, [paths = paths_](const std::string& card) -> std::optional<unsigned> {
    if (is_asleep(paths, card)) return 0;
    return parse_number<unsigned>(read_attribute(paths.pci_device(card) + "/gpu_busy_percent").value_or(""));
  });
  busy_.clear();
  for (const node::GpuStatus& each : node.gpus) {
    const auto figure = percent.find(each.gpu.pci_address);
    if (figure != percent.end() && figure->second <= 100) busy_[each.gpu.name] = figure->second;
  }
  return busy_;
}

}  // namespace rocport::agent
