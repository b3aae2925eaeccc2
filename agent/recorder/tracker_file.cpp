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

// Those that a state of the first release lacks. Each is left out while it has its default.
void for_each_optional_field(auto& interval, const auto& field) {
  field(interval.assignment.holder.name, "/holder/name");
  field(interval.assignment.holder.image, "/holder/image");
  field(interval.assignment.holder.owner, "/holder/owner");
  field(interval.labels.of_pod, "/pod_labels");
  field(interval.labels.of_namespace, "/namespace_labels");
  field(interval.denied_until_ms, "/denied_until_ms");
  field(interval.gpu.replicas, "/gpu/replicas");
  field(interval.claim, "/claim");
  field(interval.other_pods, "/other_pods");
  field(interval.waived, "/waived");
}

usage::UsageInterval interval_of_entry(const nlohmann::json& entry) {
  usage::UsageInterval interval;
  const auto read = [&](auto& value, const char* place) { entry.at(Pointer(place)).get_to(value); };
  for_each_field(interval, read);
  for_each_optional_field(interval, [&](auto& value, const char* place) {
    if (entry.contains(Pointer(place))) read(value, place);
  });
  interval.assignment.gpu = interval.gpu.name;
  interval.assignment.portion = usage::portion_of_stored(entry.at("share_gib"));
  if (const unsigned slices = entry.value("slice_of", 0U)) interval.assignment.portion = Portion::time_slice(slices);
  interval.had_run = entry.value("had_run", true);
  if (const nlohmann::json phases = entry.value("phases", nlohmann::json()); !phases.empty()) {
    interval.phases.clear();
    for (const nlohmann::json& each : phases) interval.phases.push_back({each.at(0), each.at(1), each.at(2)});
  }
  if (const nlohmann::json activity = entry.value("activity", nlohmann::json()); !activity.empty()) {
    interval.activity = {activity.at(0), activity.at(1)};
  }
  return interval;
}

}  // namespace

std::string tracker_text(const TrackerState& state) {
  nlohmann::json json = {{"version", kTrackerFileVersion},     {"boot_id", state.boot_id},
                         {"running", state.running},           {"finished", state.finished},
                         {"tenures", nlohmann::json::array()}, {"watched_ms", state.watched_ms}};
  for (const auto& [node, start_ms, end_ms] : state.watches) json["watches"].push_back({node, start_ms, end_ms});
  for (const auto& [key, node, start_ms, end_ms, holdings] : state.losses) {
    json["losses"].push_back({key, node, start_ms, end_ms, holdings});
  }
  for (const usage::UsageInterval& interval : state.intervals) {
    nlohmann::json& entry = json["tenures"].emplace_back();
    for_each_field(interval, [&](const auto& value, const char* place) { entry[Pointer(place)] = value; });
    for_each_optional_field(interval, [&](const auto& value, const char* place) {
      if (value != std::decay_t<decltype(value)>()) entry[Pointer(place)] = value;
    });
    const Portion portion = interval.assignment.portion;
    entry["share_gib"] = portion.gib_of(0);
    if (portion.kind == Portion::Kind::time) entry["slice_of"] = portion.amount;
    entry["had_run"] = interval.had_run;
    for (const auto& [from_ms, node, usable] : interval.phases) entry["phases"].push_back({from_ms, node, usable});
    entry["activity"] = {interval.activity.busy_ms, interval.activity.measured_ms};
  }
  return json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

TrackerState parse_tracker_state(std::string_view text, std::string_view name) {
  try {
    const nlohmann::json json = nlohmann::json::parse(text);
    if (json.at("version") != kTrackerFileVersion) fail("{} is from a later release of rocport", printable(name));
    TrackerState state{.boot_id = json.at("boot_id"), .running = json.at("running"), .finished = json.at("finished")};
    for (const nlohmann::json& entry : json.at("tenures").get_ref<const nlohmann::json::array_t&>()) {
      state.intervals.push_back(interval_of_entry(entry));
    }
    state.watched_ms = json.value("watched_ms", std::int64_t{0});
    for (const nlohmann::json& each : json.value("watches", nlohmann::json())) {
      state.watches.push_back({each.at(0), each.at(1), each.at(2)});
    }
    for (const nlohmann::json& each : json.value("losses", nlohmann::json())) {
      state.losses.push_back({each.at(0), each.at(1), each.at(2), each.at(3), each.at(4)});
    }
    return state;
  } catch (const nlohmann::json::exception& error) {
    fail("{} is damaged: {}", printable(name), printable(error.what()));
  }
}

}  // namespace rocport::agent
