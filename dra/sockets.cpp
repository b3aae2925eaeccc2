#include "dra/sockets.hpp"

#include <unistd.h>

#include "core/sys/files.hpp"
#include "dra/hold_lock.hpp"

namespace rocport::dra {
namespace {

constexpr unsigned kPlaces = 4;

std::string mark_of(unsigned place) {
  return place == 0 ? "" : fmt::format("-{}", place);
}

}  // namespace

std::string DriverSockets::lock_path(unsigned place) const {
  return fmt::format("{}/dra{}.lock", kube::dra_driver_folder(root_), mark_of(place));
}

std::string DriverSockets::service_path(unsigned place) const {
  return fmt::format("{}/dra{}.sock", kube::dra_driver_folder(root_), mark_of(place));
}

std::string DriverSockets::registration_path(unsigned place) const {
  return fmt::format("{}/plugins_registry/{}{}-reg.sock", root_, kube::kDraDriver, mark_of(place));
}

void DriverSockets::take_place() {
  close();
  for (unsigned place = 0; place < kPlaces; ++place) {
    Fd lock;
    if ((lock_ && !status_of(registration_path(place))) || !hold_lock(lock, lock_path(place))) continue;
    if (kube::connect_to_socket(registration_path(place))) {
      close();
      fail("another driver serves {}; run only one for {}", registration_path(place), kube::kDraDriver);
    }
    // The kubelet would go on calling the socket of a driver that was killed.
    unlink(registration_path(place).c_str());
    if (lock_) continue;
    lock_ = std::move(lock);
    place_ = place;
  }
  if (!lock_) fail("{} other copies of rocport-dra are running", kPlaces);
}

void DriverSockets::keep() {
  if (service_ && service_->is_reachable() && registration_ && registration_->is_reachable()) return;
  take_place();
  make_directories(parent_of(registration_path(place_)));
  const auto serve = [this](const Fd& connection) { server_.serve(connection); };
  service_.emplace(service_path(place_), serve);
  server_.set_endpoint(service_path(place_));
  registration_.emplace(registration_path(place_), serve);
}

void DriverSockets::close() {
  registration_.reset();
  service_.reset();
  lock_ = {};
}

}  // namespace rocport::dra
