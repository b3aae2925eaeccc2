#include "agent/recorder/tracker_file.hpp"

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

constexpr int kTrackerFileVersion = 1;

using Pointer = nlohmann::json::json_pointer;

// Each field with its place in the file, for writing and for reading.
void for_each_field(auto& interval, const auto& field) {
  field(interval.key, "/key");
  field(interval.assignment.holder.pod_namespace, "/holder/pod_namespace");
  field(interval.assignment.holder.pod, "/holder/pod");
  field(interval.assignment.holder.pod_uid, "/holder/pod_uid");
  field(interval.assignment.holder.container, "/holder/container");
  field(interval.gpu.name, "/gpu/name");
  field(interval.gpu.uuid, "/gpu/uuid");
  field(interval.gpu.model, "/gpu/model");
  field(interval.gpu.device_id, "/gpu/device_id");
  field(interval.gpu.gfx_target, "/gpu/gfx_target");
  field(interval.gpu.partitions, "/gpu/partitions");
  field(interval.gpu.gib, "/gpu/gib");
  field(interval.gpu.shared, "/gpu/shared");
  field(interval.since.wall_ms, "/since/wall_ms");
  field(interval.since.steady_ms, "/since/steady_ms");
  field(interval.until.wall_ms, "/until/wall_ms");
  field(interval.until.steady_ms, "/until/steady_ms");
  field(interval.ending, "/ending");
  field(interval.kubernetes, "/kubernetes");
  field(interval.listed, "/listed");
  field(interval.run, "/run");
  field(interval.run_is_guess, "/run_is_guess");
  field(interval.end_witnessed, "/end_witnessed");
}

}  // namespace

std::string tracker_text(const TrackerState& state) {
  nlohmann::json json = {{"version", kTrackerFileVersion},
                         {"boot_id", state.boot_id},
                         {"running", state.running},
                         {"finished", state.finished},
                         {"tenures", nlohmann::json::array()}};
  for (const usage::UsageInterval& interval : state.intervals) {
    nlohmann::json& entry = json["tenures"].emplace_back();
    for_each_field(interval, [&](const auto& value, const char* place) { entry[Pointer(place)] = value; });
    entry["share_gib"] = usage::stored_share(interval.assignment.portion);
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

TrackerState parse_tracker_state(std::string_view text, std::string_view name) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("version") != kTrackerFileVersion) fail("{} is from a later release of rocport", printable(name));
    TrackerState state{.boot_id = json.at("boot_id"), .running = json.at("running"), .finished = json.at("finished")};
    for (const nlohmann::json& entry : json.at("tenures").get_ref<const nlohmann::json::array_t&>()) {
      usage::UsageInterval& interval = state.intervals.emplace_back();
      for_each_field(interval, [&](auto& value, const char* place) { entry.at(Pointer(place)).get_to(value); });
      interval.assignment.gpu = interval.gpu.name;
      interval.assignment.portion = usage::portion_of_stored(entry.at("share_gib"));
    }
    return state;
  } catch (const nlohmann::json::exception& error) {
    fail("{} is damaged: {}", printable(name), printable(error.what()));
  }
}

}  // namespace rocport::agent
