#include "plugin/daemon.hpp"

#include <algorithm>
#include <map>

#include "core/sys/text.hpp"
#include "node/daemon/device_events.hpp"
#include "node/daemon/service.hpp"
#include "plugin/endpoint.hpp"
#include "plugin/offerer.hpp"

namespace rocport::plugin {
namespace {

using Clock = Endpoint::Clock;

constexpr std::chrono::milliseconds kPollInFlux{500};

// An endpoint for each resource.
class Endpoints {
 public:
  Endpoints(const PluginOptions& options, GrantLog& grants) : options_(options), grants_(grants) {}

  // Returns the offer in one line.
  std::string publish(Offer offer) {
    const Clock::time_point now = Clock::now();
    // A plugin that stays registered keeps its resource on the Node, where it hides the one that DRA serves.
    if (offer.standing_by.empty() || !offer.resources.empty()) {
      leave_at_ = Clock::time_point::max();
    } else {
      leave_at_ = std::min(leave_at_, now + kTimeForLastList);
    }
    if (now >= leave_at_) endpoints_.clear();

    // A resource that has lost its GPUs stays, with an empty list, so that its capacity falls at once.
    for (const auto& [name, endpoint] : endpoints_) offer.resources.try_emplace(name, Resource{name});
    std::vector<std::string> parts;
    for (auto& [name, resource] : offer.resources) {
      if (!offer.standing_by.empty()) resource.refusal = "rocport-plugin stands by: " + offer.standing_by;
      parts.push_back(endpoints_.try_emplace(name, name, options_, grants_).first->second.publish(std::move(resource)));
    }
    if (offer.waits.has_doubt && (offer.has_other_pods || now >= next_repeat_)) {
      for (auto& [name, endpoint] : endpoints_) endpoint.repeat_list();
      next_repeat_ = now + kRepeatInterval;
    }

    if (!offer.standing_by.empty()) parts = {"Standing by: " + offer.standing_by};
    for (const auto& [gpu, holder] : offer.waits.holders) parts.push_back(gpu + " waits until it is free");
    return parts.empty() ? "No GPU to offer" : join(parts, "; ");
  }

  bool is_about_to_leave() const { return leave_at_ != Clock::time_point::max() && !endpoints_.empty(); }

  // Returns when to call it again.
  Clock::time_point keep_registered() {
    Clock::time_point wake = Clock::time_point::max();
    for (auto& [name, endpoint] : endpoints_) wake = std::min(wake, endpoint.keep_registered());
    return wake;
  }

 private:
  static constexpr std::chrono::seconds kTimeForLastList{1};
  // Each repeat costs the kubelet a write to its disk.
  static constexpr std::chrono::seconds kRepeatInterval{5};

  const PluginOptions& options_;
  GrantLog& grants_;
  std::map<std::string, Endpoint> endpoints_;
  Clock::time_point leave_at_ = Clock::time_point::max();
  Clock::time_point next_repeat_;
};

}  // namespace

void run_plugin(const PluginOptions& options) {
  node::Service service;
  node::confine_service();
  node::DeviceEvents device_events(options.paths);
  kube::FolderWatch plugin_folder(options.plugin_folder);
  GrantLog grants;
  Offerer offerer(options, grants);
  Endpoints endpoints(options, grants);
  std::string status;
  bool is_in_flux = false;
  const auto publish = [&] {
    Offer offer = offerer.take();
    is_in_flux = offer.is_in_flux;
    const std::string before = std::exchange(status, endpoints.publish(std::move(offer)));
    is_in_flux |= endpoints.is_about_to_leave();
    if (status != before) service.announce_status(status);
  };

  offerer.refresh();
  publish();
  // The CDI spec is in place now, for the pods that a kubelet ordered after us brings back.
  service.announce_ready();
  Clock::time_point next_pulse = Clock::now() + options.pulse;
  for (;;) {
    plugin_folder.rearm();
    if (service.needs_new_sandbox(options.plugin_folder)) return;
    const Clock::time_point wake =
        std::min({next_pulse, Clock::now() + (is_in_flux ? kPollInFlux : node::DeviceEvents::kPollInterval),
                  endpoints.keep_registered()});
    const auto pause = std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now());
    if (!service.wait(pause, {device_events.descriptor(), plugin_folder.descriptor()})) return;

    const bool is_due = device_events.changed() || Clock::now() >= next_pulse;
    if (is_due) offerer.refresh();
    // A new kubelet wakes us too, and so its first list is one that was made for it.
    if (is_due || is_in_flux) publish();
    if (is_due) next_pulse = Clock::now() + options.pulse;
  }
}

}  // namespace rocport::plugin
