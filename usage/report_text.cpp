#include "usage/report_text.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::usage {
namespace {

std::string seconds_text(const ReportLine& line) {
  return decimal_text(line.gpu_milliseconds, 3);
}

std::string hours_text(const ReportLine& line) {
  return decimal_text(line.gpu_microhours, 6);
}

// A leading apostrophe makes a spreadsheet take a cell as text. In some languages it also splits cells at semicolons.
void append_csv_cell(std::string& csv, std::string_view name) {
  const std::string text = printable(name);
  const bool needs_quotes =
      std::ranges::any_of(text, [](char byte) { return byte == ',' || byte == ';' || byte == '"'; });
  if (needs_quotes) csv += '"';
  bool at_start = true;
  for (const char byte : text) {
    if (at_start && (byte == '=' || byte == '+' || byte == '-' || byte == '@')) csv += '\'';
    at_start = byte == ';' || (at_start && (byte == ' ' || byte == '"'));
    if (byte == '"') csv += '"';
    csv += byte;
  }
  csv += needs_quotes ? "\"," : ",";
}

void add_figures(Json& entry, const ReportLine& line, const ReportRequest& request) {
  entry["holdings"] = line.holdings;
  entry["gpu_seconds"] = seconds_text(line);
  entry["gpu_hours"] = hours_text(line);
  entry["cost"] = request.prices ? Json(decimal_text(line.cost, request.decimals)) : Json();
}

Json time_json(std::optional<std::int64_t> milliseconds) {
  return milliseconds ? Json(utc_text(*milliseconds)) : Json();
}

}  // namespace

std::string report_table(const UsageReport& report, const ReportRequest& request) {
  std::vector<std::vector<std::string>> rows = {report.columns};
  for (std::string& heading : rows[0]) std::ranges::transform(heading, heading.begin(), toupper);
  rows[0].insert(rows[0].end(), {"HOLDINGS", "GPU-HOURS"});
  if (request.prices) {
    rows[0].push_back(request.prices->currency.empty() ? "COST" : fmt::format("COST ({})", request.prices->currency));
  }
  const auto add_row = [&](const ReportLine& line, std::string_view names, std::string_view for_empty) {
    std::vector<std::string>& row = rows.emplace_back();
    while (row.size() < report.columns.size()) {
      const std::string_view name = take_field(names, '\0');
      row.emplace_back(name.empty() ? for_empty : name);
    }
    row.insert(row.end(), {std::to_string(line.holdings), hours_text(line)});
    if (request.prices) row.push_back(decimal_text(line.cost, request.decimals));
  };
  for (const ReportLine& line : report.lines) add_row(line, line.names, "-");
  add_row(report.total, "TOTAL", "");
  return aligned_table(rows);
}

std::string report_csv(const UsageReport& report, const ReportRequest& request) {
  std::string csv = join(report.columns, ",") + ",holdings,gpu_seconds,gpu_hours" + (request.prices ? ",cost\n" : "\n");
  for (const ReportLine& line : report.lines) {
    std::string_view names = line.names;
    for (std::size_t column = 0; column < report.columns.size(); ++column) {
      append_csv_cell(csv, take_field(names, '\0'));
    }
    csv += fmt::format("{},{},{}", line.holdings, seconds_text(line), hours_text(line));
    if (request.prices) csv.append(",").append(decimal_text(line.cost, request.decimals));
    csv += '\n';
  }
  return csv;
}

std::string report_json(const UsageReport& report, const ReportRequest& request) {
  Json json;
  json["from"] = time_json(request.period.from_ms);
  json["to"] = time_json(request.period.to_ms);
  json["by"] = request.by;
  json["currency"] = request.prices && !request.prices->currency.empty() ? Json(request.prices->currency) : Json();
  Json& lines = json["lines"] = Json::array();
  for (const ReportLine& line : report.lines) {
    Json& entry = lines.emplace_back();
    std::string_view names = line.names;
    for (const std::string& column : report.columns) {
      const std::string_view name = take_field(names, '\0');
      entry[column] = name.empty() ? Json() : Json(name);
    }
    add_figures(entry, line, request);
  }
  add_figures(json["total"], report.total, request);
  json["unseen_ends"] = report.unseen_ends;
  return dump_json(json, 2) + "\n";
}

}  // namespace rocport::usage
