#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/host/kfd_processes.hpp"
#include "plugin/offer.hpp"

// The plugin's two answers. Both follow from the device ids alone: the kubelet never says which pod it asks for.
namespace rocport::plugin {

using Ids = std::vector<std::string_view>;

struct PreferenceRequest {
  Ids available;
  // What an init container of the pod had, which the kubelet reuses first.
  Ids must_include;
  std::int64_t size = 0;
};

struct Preference {
  Ids ids;
  // For the log: each GPU that was passed over, with the process that holds memory on it.
  std::vector<std::string> avoided;
};

// The GPUs that choose_gpus() ranks first, or the share that fits best on one GPU. Where no GPU holds the share, or too
// few have a slice left, there is no preference, and allocate_devices() refuses whatever the kubelet picks.
Preference prefer_devices(const Resource& resource, const PreferenceRequest& request, const std::vector<VramUse>& uses);

enum class Handover { cdi, device_specs };

struct Allocation {
  std::vector<std::string> cdi_names;
  std::map<std::string, std::string> annotations;
  std::vector<std::string> nodes;
  std::map<std::string, std::string> variables;
  // For the log.
  std::string description;
};

// Refuses an id that is unknown, repeated or unhealthy, a share on two GPUs, two slices of one, and a whole GPU that
// `uses` shows to be someone else's.
Allocation allocate_devices(const Resource& resource, const Ids& ids, Handover handover,
                            const std::vector<VramUse>& uses);

}  // namespace rocport::plugin
