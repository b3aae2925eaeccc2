#include "plugin/daemon.hpp"

#include <algorithm>
#include <map>

#include "core/sys/text.hpp"
#include "node/daemon/device_events.hpp"
#include "node/daemon/service.hpp"
#include "plugin/endpoint.hpp"
#include "plugin/survey.hpp"

namespace rocport::plugin {
namespace {

using Endpoints = std::map<std::string, Endpoint>;

// A resource that has lost its GPUs stays, with an empty list, so that its capacity falls at once.
// Returns the offer in one line.
std::string publish_resources(Endpoints& endpoints, Resources resources, const PluginOptions& options) {
  for (const auto& [name, endpoint] : endpoints) resources.try_emplace(name, Resource{name});
  std::vector<std::string> summaries;
  for (auto& [name, resource] : resources) {
    summaries.push_back(summary_of(resource));
    endpoints.try_emplace(name, name, options).first->second.publish(std::move(resource));
  }
  return summaries.empty() ? "No GPU to offer" : join(summaries, "; ");
}

}  // namespace

void run_plugin(const PluginOptions& options) {
  using Clock = Endpoint::Clock;
  node::Service service;
  node::confine_service();
  node::DeviceEvents device_events(options.paths);
  FolderWatch kubelet_folder(options.kubelet_folder);
  Survey survey(options);
  Endpoints endpoints;

  std::string status = publish_resources(endpoints, survey.take(), options);
  service.announce_status(status);
  // The CDI spec is in place now, for the pods that a kubelet ordered after us brings back.
  service.announce_ready();
  Clock::time_point next_survey = Clock::now() + options.pulse;
  for (;;) {
    kubelet_folder.rearm();
    Clock::time_point wake = std::min(next_survey, Clock::now() + node::DeviceEvents::kPollInterval);
    for (auto& [name, endpoint] : endpoints) wake = std::min(wake, endpoint.keep_registered());
    const auto pause = std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now());
    if (!service.wait(pause, {device_events.descriptor(), kubelet_folder.descriptor()})) return;

    if (!device_events.changed() && Clock::now() < next_survey) continue;
    const std::string before = std::exchange(status, publish_resources(endpoints, survey.take(), options));
    if (status != before) service.announce_status(status);
    next_survey = Clock::now() + options.pulse;
  }
}

}  // namespace rocport::plugin
