#include "burn/report.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::burn {
namespace {

const char* outcome_name(Outcome outcome) {
  constexpr std::array names = {"passed", "wrong", "hung", "crashed", "failed", "interrupted"};
  return names.at(static_cast<std::size_t>(outcome));
}

std::vector<std::string> problems_of(const DeviceResult& result) {
  std::vector<std::string> problems = {result.tally.first_error, result.ending.problem};
  std::erase(problems, "");
  return problems;
}

// Null for what was not measured.
Json rounded(double value) {
  return value > 0 ? Json(std::round(value * 1000) / 1000) : Json();
}

std::string rate_cell(double rate) {
  return rate > 0 ? fmt::format("{:.1f}", rate) : "-";
}

}  // namespace

bool Report::passed() const {
  return problems.empty() && !devices.empty() &&
         std::ranges::all_of(devices, [](const DeviceResult& each) { return each.outcome() == Outcome::passed; });
}

std::string model_of(const Device& device) {
  return device.model.empty() ? device.name : fmt::format("{} ({})", device.model, device.name);
}

std::string report_text(const Report& report) {
  std::vector<std::vector<std::string>> rows = {
      {"DEVICE", "ADDRESS", "MEMORY", "ROUNDS", "GFLOPS", "GB/S", "ERRORS", "RESULT"}};
  std::string problems;
  for (const DeviceResult& each : report.devices) {
    const Tally& tally = each.tally;
    rows.push_back({each.label, each.target.address.empty() ? "-" : each.target.address,
                    fmt::format("{} MiB", each.tested_bytes / kMiB), std::to_string(tally.rounds),
                    rate_cell(tally.gflops()), rate_cell(tally.gigabytes_per_second()), std::to_string(tally.errors()),
                    outcome_name(each.outcome())});
    for (const std::string& problem : problems_of(each)) {
      problems += fmt::format("{}: {}\n", each.label, printable(problem));
    }
  }
  // With no table, the log's last lines have just said them.
  if (report.devices.empty()) return "FAILED\n";
  for (const std::string& problem : report.problems) problems += printable(problem) + '\n';
  return aligned_table(rows) + problems + (report.passed() ? "PASSED\n" : "FAILED\n");
}

std::string report_json(const Report& report) {
  Json devices = Json::array();
  for (const DeviceResult& each : report.devices) {
    const Device& device = each.target.device;
    Json& entry = devices.emplace_back();
    entry["type"] = device.is_gpu ? "gpu" : "cpu";
    entry["name"] = device.name;
    entry["model"] = or_null(device.model);
    entry["pci_address"] = or_null(each.target.address);
    entry["render_node"] = or_null(each.target.node);
    entry["result"] = outcome_name(each.outcome());
    entry["memory_bytes"] = each.tested_bytes;
    entry["rounds"] = each.tally.rounds;
    entry["seconds"] = rounded(each.tally.seconds);
    entry["gflops"] = rounded(each.tally.gflops());
    entry["memory_gb_per_second"] = rounded(each.tally.gigabytes_per_second());
    entry["errors"] = each.tally.errors();
    entry["matrix_errors"] = each.tally.wrong_rows;
    entry["memory_errors"] = each.tally.wrong_words;
    entry["problems"] = problems_of(each);
  }
  Json all;
  all["passed"] = report.passed();
  all["seconds"] = report.seconds;
  all["devices"] = devices;
  all["problems"] = report.problems;
  all["container_report"] = or_null(report.container_report);
  return dump_json(all, 2) + '\n';
}

}  // namespace rocport::burn
