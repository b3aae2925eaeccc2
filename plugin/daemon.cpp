#include "plugin/daemon.hpp"

#include <algorithm>
#include <map>

#include "cdi/writer.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "node/daemon/device_events.hpp"
#include "node/daemon/service.hpp"
#include "node/monitor.hpp"
#include "plugin/endpoint.hpp"

namespace rocport::plugin {
namespace {

using Endpoints = std::map<std::string, Endpoint>;

// Turns snapshots into what is offered, and keeps the CDI spec that the offer rests on.
class Offerer {
 public:
  explicit Offerer(const PluginOptions& options)
      : options_(options), monitor_(options.paths), spec_(options.paths, options.cdi_spec, options.hook_path) {}

  // The first time, settings or flags that do not suit the node are an error. Later trouble is logged, and costs as
  // little of the offer as it can.
  Resources take() {
    const auto node = monitor_.refresh();
    const bool is_first = !std::exchange(started_, true);
    if (is_first && !node->settings) fail("{}", node->settings_trouble);
    tell(inventory_trouble_, node->inventory_trouble, "; trying again");
    tell(settings_trouble_, node->settings_trouble, "; the earlier settings stay in force");
    Resources resources;
    try {
      resources = offer_resources(*node, options_.naming);
      offer_trouble_.clear();
    } catch (const Error& error) {
      if (is_first) throw;
      offer_trouble_.say(fmt::format("offering nothing: {}", error.what()));
    }
    try {
      if (options_.handover == Handover::cdi && node->inventory_trouble.empty()) {
        spec_.keep(node->inventory, *node->settings);
      }
      spec_trouble_.clear();
    } catch (const Error& error) {
      spec_trouble_.say(fmt::format("offering nothing without a CDI spec: {}", error.what()));
      return {};
    }
    return resources;
  }

 private:
  static void tell(LogOnce& log, const std::string& trouble, const char* outcome) {
    if (trouble.empty()) log.clear();
    if (!trouble.empty()) log.say(trouble + outcome);
  }

  const PluginOptions& options_;
  node::NodeMonitor monitor_;
  cdi::SpecKeeper spec_;
  bool started_ = false;
  LogOnce inventory_trouble_;
  LogOnce settings_trouble_;
  LogOnce offer_trouble_;
  LogOnce spec_trouble_;
};

// A resource that has lost its GPUs stays, with an empty list, so that its capacity falls at once.
// Returns the offer in one line.
std::string publish_resources(Endpoints& endpoints, Resources resources, const PluginOptions& options) {
  for (const auto& [name, endpoint] : endpoints) resources.try_emplace(name, Resource{name});
  std::vector<std::string> summaries;
  for (auto& [name, resource] : resources) {
    summaries.push_back(endpoints.try_emplace(name, name, options).first->second.publish(std::move(resource)));
  }
  return summaries.empty() ? "No GPU to offer" : join(summaries, "; ");
}

}  // namespace

void run_plugin(const PluginOptions& options) {
  using Clock = Endpoint::Clock;
  node::Service service;
  node::confine_service();
  node::DeviceEvents device_events(options.paths);
  kube::FolderWatch kubelet_folder(options.kubelet_folder);
  Offerer offerer(options);
  Endpoints endpoints;

  std::string status = publish_resources(endpoints, offerer.take(), options);
  service.announce_status(status);
  // The CDI spec is in place now, for the pods that a kubelet ordered after us brings back.
  service.announce_ready();
  Clock::time_point next_pulse = Clock::now() + options.pulse;
  for (;;) {
    kubelet_folder.rearm();
    if (service.needs_new_sandbox(options.kubelet_folder)) return;
    Clock::time_point wake = std::min(next_pulse, Clock::now() + node::DeviceEvents::kPollInterval);
    for (auto& [name, endpoint] : endpoints) wake = std::min(wake, endpoint.keep_registered());
    const auto pause = std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now());
    if (!service.wait(pause, {device_events.descriptor(), kubelet_folder.descriptor()})) return;

    if (!device_events.changed() && Clock::now() < next_pulse) continue;
    const std::string before = std::exchange(status, publish_resources(endpoints, offerer.take(), options));
    if (status != before) service.announce_status(status);
    next_pulse = Clock::now() + options.pulse;
  }
}

}  // namespace rocport::plugin
