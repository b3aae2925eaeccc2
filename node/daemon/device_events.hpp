#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "core/host/paths.hpp"

struct udev;
struct udev_monitor;

namespace rocport::node {

// Tells a daemon when to look at the node again. udev's events make that prompt. A fingerprint of KFD's generation,
// /dev, the settings and the cards that are changing covers the rest: pods and hosts with no udev, and repartitioning,
// which adds and removes no device.
class DeviceEvents {
 public:
  static constexpr std::chrono::seconds kPollInterval{1};

  // Make it before reading the first inventory, so that no change falls between the two.
  explicit DeviceEvents(HostPaths paths);

  // Readable when udev has news; -1 where it cannot be heard.
  int descriptor() const;

  // Whether the node may have changed since the last call. Call it when the descriptor is readable, and otherwise
  // every kPollInterval. It never blocks. Each change is told once more a moment later, when the driver has settled.
  bool changed();

 private:
  HostPaths paths_;
  std::shared_ptr<udev> udev_;
  std::shared_ptr<udev_monitor> monitor_;
  std::string fingerprint_;
  std::optional<std::chrono::steady_clock::time_point> settles_at_;
};

}  // namespace rocport::node
