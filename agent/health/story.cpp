#include "agent/health/story.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

constexpr int kStoryVersion = 1;
constexpr std::int64_t kMinuteMs = 60'000;
// That of an event, in an API server with the usual flags.
constexpr std::int64_t kEventLifeMs = 60 * kMinuteMs;
constexpr std::int64_t kReminderMs = kEventLifeMs / 2;
constexpr std::size_t kEventsOfFlapping = 5;
constexpr std::int64_t kCalmMinutes = 10;

Notice notice_of(const Finding& finding, bool flaps) {
  if (finding.faults.empty()) {
    return {finding.pod, "rocport-healthy-", "GpuHealthy", fmt::format("GPU {} is healthy again", finding.card), false};
  }
  const std::string pace =
      flaps
          ? fmt::format(". Its health keeps changing; a change is now told once it has lasted {} minutes", kCalmMinutes)
          : "";
  return {finding.pod, "rocport-unhealthy-", "GpuUnhealthy", finding.text + pace};
}

}  // namespace

HealthStory::HealthStory(std::string_view saved, std::int64_t now_ms) : started_ms_(now_ms) {
  const Json root = parse_json_loosely(saved).value_or(Json());
  if (member(root, "version") != kStoryVersion) return;
  for (const Json& entry : member(root, "told")) {
    Chapter& chapter = chapters_[std::string(text_member(entry, "to"))];
    chapter.pod_uid = text_member(entry, "uid");
    chapter.seen_faults = chapter.told_faults = text_member(entry, "faults");
    for (const Json& time : member(entry, "times")) {
      if (const auto ms = whole_number<std::int64_t>(time); ms && *ms >= 0) chapter.told_ms.push_back(*ms);
    }
  }
}

bool HealthStory::is_news(const Chapter& chapter, std::int64_t now_ms) const {
  if (chapter.seen_faults == chapter.told_faults) {
    return !chapter.told_faults.empty() && (chapter.told_ms.empty() || now_ms - chapter.told_ms.back() >= kReminderMs);
  }
  if (chapter.told_faults.empty()) return true;
  const bool has_just_started = std::chrono::milliseconds(std::abs(now_ms - started_ms_)) < kResetRediscovery;
  if (has_just_started && contains(chapter.told_faults, fault_name(Fault::lasting_reset))) return false;
  return chapter.told_ms.size() < kEventsOfFlapping || now_ms - chapter.seen_since_ms >= kCalmMinutes * kMinuteMs;
}

std::vector<Notice> HealthStory::follow(const std::vector<Finding>& findings, std::int64_t now_ms) {
  for (auto& [key, chapter] : chapters_) {
    // The clock may have been set back.
    for (std::int64_t& time : chapter.told_ms) time = std::min(time, now_ms);
    chapter.seen_since_ms = std::min(chapter.seen_since_ms, now_ms);
    std::erase_if(chapter.told_ms, [&](std::int64_t time) { return now_ms - time >= kEventLifeMs; });
  }
  std::vector<Notice> notices;
  for (const Finding& finding : findings) {
    const std::string key = fmt::format("{} {}", finding.card, finding.pod.qualified_pod());
    if (finding.faults.empty() && !chapters_.contains(key)) continue;
    Chapter& chapter = chapters_[key];
    if (const std::string& uid = finding.pod.pod_uid; !uid.empty()) {
      if (!chapter.pod_uid.empty() && chapter.pod_uid != uid) chapter = {};
      chapter.pod_uid = uid;
    }
    if (std::exchange(chapter.seen_faults, finding.faults) != finding.faults) chapter.seen_since_ms = now_ms;
    if (!is_news(chapter, now_ms)) continue;
    const bool is_change = std::exchange(chapter.told_faults, finding.faults) != finding.faults;
    chapter.told_ms.push_back(now_ms);
    notices.push_back(notice_of(finding, is_change && chapter.told_ms.size() >= kEventsOfFlapping));
  }
  // With no findings nothing is known yet, and a fault from before a long outage may still have its end to be told.
  if (!findings.empty()) std::erase_if(chapters_, [](const auto& each) { return each.second.told_ms.empty(); });
  return notices;
}

std::string HealthStory::text() const {
  if (chapters_.empty()) return "";
  Json told = Json::array();
  for (const auto& [key, chapter] : chapters_) {
    told.push_back(
        {{"to", key}, {"uid", chapter.pod_uid}, {"faults", chapter.told_faults}, {"times", chapter.told_ms}});
  }
  return dump_json({{"version", kStoryVersion}, {"told", std::move(told)}}) + "\n";
}

}  // namespace rocport::agent
