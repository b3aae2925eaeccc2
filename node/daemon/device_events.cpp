#include "node/daemon/device_events.hpp"

#include <fmt/core.h>
#include <libudev.h>

#include "core/holdings/card_change.hpp"
#include "core/sys/files.hpp"

namespace rocport::node {
namespace {

// A reloaded driver can count up to the same generation, but its files are new ones.
std::string fingerprint_of(const HostPaths& paths) {
  const std::string topology = paths.kfd() + "/topology";
  std::string fingerprint = read_attribute(topology + "/generation_id").value_or("");
  for (const std::string& path : {topology + "/nodes", paths.kfd_node(), paths.dev + "/dri"}) {
    if (const auto status = status_of(path)) {
      fingerprint += fmt::format(" {}:{}:{}", status->st_ino, status->st_nlink, status->st_size);
    }
    fingerprint += ';';
  }
  if (const auto status = status_of(paths.settings)) {
    fingerprint += fmt::format("{}:{}.{}", status->st_ino, status->st_ctim.tv_sec, status->st_ctim.tv_nsec);
  }
  for (const std::string& card : changing_cards(paths)) fingerprint += " " + card;
  return fingerprint;
}

std::shared_ptr<udev_monitor> listen_to_udev(udev* context) {
  std::shared_ptr<udev_monitor> monitor(udev_monitor_new_from_netlink(context, "udev"), udev_monitor_unref);
  if (!monitor) return nullptr;
  for (const char* subsystem : {"drm", "kfd"}) {
    udev_monitor_filter_add_match_subsystem_devtype(monitor.get(), subsystem, nullptr);
  }
  return udev_monitor_enable_receiving(monitor.get()) < 0 ? nullptr : monitor;
}

}  // namespace

DeviceEvents::DeviceEvents(HostPaths paths)
    : paths_(std::move(paths)),
      udev_(udev_new(), udev_unref),
      monitor_(listen_to_udev(udev_.get())),
      fingerprint_(fingerprint_of(paths_)) {}

int DeviceEvents::descriptor() const {
  return monitor_ ? udev_monitor_get_fd(monitor_.get()) : -1;
}

bool DeviceEvents::changed() {
  bool news = false;
  while (udev_device* device = monitor_ ? udev_monitor_receive_device(monitor_.get()) : nullptr) {
    udev_device_unref(device);
    news = true;
  }
  const std::string before = std::exchange(fingerprint_, fingerprint_of(paths_));
  const auto now = std::chrono::steady_clock::now();
  if (news || before != fingerprint_) {
    settles_at_ = now + std::chrono::milliseconds(kPollInterval) / 2;
    return true;
  }
  if (!settles_at_ || now < *settles_at_) return false;
  settles_at_.reset();
  return true;
}

}  // namespace rocport::node
