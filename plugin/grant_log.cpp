#include "plugin/grant_log.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::plugin {

void GrantLog::allow_only(const Resources& resources) {
  decltype(allowed_) allowed;
  for (const auto& [name, resource] : resources) {
    for (ListedDevice& device : list_devices(resource)) allowed[name].insert(std::move(device.id));
  }
  const std::lock_guard lock(mutex_);
  allowed_.swap(allowed);
}

void GrantLog::record(const std::string& resource, const Ids& ids) {
  const std::lock_guard lock(mutex_);
  for (const std::string_view id : ids) {
    if (!allowed_[resource].contains(id)) fail("{} has just left {}", quote(id), resource);
  }
  for (const std::string_view id : ids) granted_[std::string(id)] = {resource, Clock::now()};
}

std::map<std::string, std::string> GrantLog::resources_by_id() const {
  const std::lock_guard lock(mutex_);
  std::map<std::string, std::string> resources;
  for (const auto& [id, grant] : granted_) resources[id] = grant.resource;
  return resources;
}

void GrantLog::forget_before(Clock::time_point time) {
  const std::lock_guard lock(mutex_);
  std::erase_if(granted_, [&](const auto& each) { return each.second.time < time; });
}

bool GrantLog::is_settled() const {
  const std::lock_guard lock(mutex_);
  const Clock::time_point booked = Clock::now() - kLongestBooking;
  return std::ranges::all_of(granted_, [&](const auto& each) { return each.second.time < booked; });
}

}  // namespace rocport::plugin
