#include "cli/doctor/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

std::string_view level_name(Level level) {
  constexpr std::array<std::string_view, 4> names = {"ok", "note", "warning", "problem"};
  return names.at(static_cast<std::size_t>(level));
}

}  // namespace

void Diagnosis::check(std::string_view name, const std::function<void()>& examine) {
  check_ = name;
  try {
    examine();
  } catch (const std::exception& error) {
    add(Level::problem, error.what(), "put that right, then run `rocport doctor` again");
  }
}

void Diagnosis::add(Level level, std::string message, std::string remedy) {
  findings_.push_back({check_, level, std::move(message), std::move(remedy)});
}

void Diagnosis::add_reason(Level level, const std::string& subject, std::string_view reason) {
  const std::string_view cause = take_field(reason, ';');
  add(level, fmt::format("{}{}", subject, cause),
      reason.empty() ? "look for amdgpu and kfd in the kernel log" : std::string(trim(reason)));
}

void Diagnosis::ok_if_silent(std::string message) {
  if (findings_.empty() || findings_.back().check != check_) ok(std::move(message));
}

std::size_t Diagnosis::complaints() const {
  return std::ranges::count_if(findings_, [](const Finding& finding) { return finding.level >= Level::warning; });
}

bool Diagnosis::healthy() const {
  return std::ranges::count(findings_, Level::problem, &Finding::level) == 0;
}

std::string Diagnosis::text() const {
  std::string text;
  for (const Finding& finding : findings_) {
    text += fmt::format("{:<9}{:<12}{}\n", level_name(finding.level), finding.check, printable(finding.message));
    if (!finding.remedy.empty()) text += fmt::format("{:<21}-> {}\n", "", printable(finding.remedy));
  }
  const auto tally = [&](Level level) {
    const auto count = std::ranges::count(findings_, level, &Finding::level);
    return fmt::format("{} {}{}", count, level_name(level), count == 1 ? "" : "s");
  };
  return text + fmt::format("\n{}, {}\n", tally(Level::problem), tally(Level::warning));
}

std::string Diagnosis::json() const {
  Json json;
  json["healthy"] = healthy();
  for (const Finding& finding : findings_) {
    Json& entry = json["findings"].emplace_back();
    entry["check"] = finding.check;
    entry["level"] = level_name(finding.level);
    entry["message"] = finding.message;
    entry["remedy"] = or_null(finding.remedy);
  }
  return dump_json(json, 2) + "\n";
}

}  // namespace rocport::cli
