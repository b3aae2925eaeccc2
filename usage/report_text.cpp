#include "usage/report_text.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::usage {
namespace {

constexpr std::size_t kPrintedAtOnce = 64 * std::size_t{1024};

std::string seconds_text(GpuTime time) {
  return decimal_text(time.milliseconds, 3);
}

std::string hours_text(GpuTime time) {
  return decimal_text(time.microhours, 6);
}

std::string busy_text(const ReportLine& line) {
  return line.busy ? decimal_text(*line.busy, 1) : "";
}

// A leading apostrophe makes a spreadsheet take a cell as text. In some languages it also splits cells at semicolons.
void append_csv_cell(std::string& csv, std::string_view name) {
  const std::string text = printable(name);
  const bool needs_quotes =
      std::ranges::any_of(text, [](char byte) { return byte == ',' || byte == ';' || byte == '"'; });
  if (!needs_quotes && !text.empty() && std::isalnum(text.front() & 0xff) != 0) {
    csv.append(text).push_back(',');
    return;
  }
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

Json time_json(std::optional<std::int64_t> milliseconds) {
  return milliseconds ? Json(utc_text(*milliseconds)) : Json();
}

class ReportPrinter {
 public:
  ReportPrinter(const UsageReport& report, const ReportForm& form) : report_(report), request_(report.request()) {
    const auto shows = [&](bool present) { return form.wide || (form.format != "csv" && present); };
    const Grouping& grouping = request_.grouping;
    const std::size_t columns = grouping.columns.size();
    // Programs read CSV and JSON, and count on these columns.
    const bool hides_pods = form.format == "table" && !shows(report.present().pods);
    for (std::size_t at = 0; at < grouping.names(); ++at) {
      if (hides_pods && std::ranges::count(grouping.implied, at) != 0) continue;
      if (at >= columns && !shows(report.present().details.at(at - columns))) continue;
      headings_.push_back(at < columns ? grouping.columns[at] : grouping.details[at - columns]);
      shown_.push_back(at);
    }
    busy_ = shows(report.present().busy);
    unusable_ = shows(report.present().unusable);
  }

  ReportLine print_table() {
    std::vector<std::string> heading = headings_;
    // A label's name stays as it is written.
    for (std::string& cell : heading) std::transform(cell.begin(), std::ranges::find(cell, ':'), cell.begin(), toupper);
    heading.insert(heading.end(), {"HOLDINGS", "GPU-HOURS"});
    if (busy_) heading.emplace_back("BUSY");
    if (unusable_) heading.emplace_back("UNUSABLE-HOURS");
    if (request_.prices) heading.push_back(currency().empty() ? "COST" : fmt::format("COST ({})", currency()));
    TableLayout layout;
    layout.measure(heading);
    ReportLine total = report_.for_each_line([&](const ReportLine& line) { layout.measure(cells_of(line, "-")); });
    total.names.resize(request_.grouping.names());
    total.names[shown_.front()] = "TOTAL";
    layout.measure(cells_of(total, ""));
    layout.append(text_, heading);
    print_lines([&](const ReportLine& line) { layout.append(text_, cells_of(line, "-")); });
    layout.append(text_, cells_of(total, ""));
    print(text_);
    return total;
  }

  // No total, so that every row can be imported. No name can become a spreadsheet's formula.
  ReportLine print_csv() {
    text_ = fmt::format("{},holdings,gpu_seconds,gpu_hours{}{}{}\n", join(headings_, ","), busy_ ? ",busy_percent" : "",
                        unusable_ ? ",unusable_gpu_seconds,unusable_gpu_hours" : "", request_.prices ? ",cost" : "");
    ReportLine total = print_lines([&](const ReportLine& line) {
      for (const std::size_t at : shown_) append_csv_cell(text_, line.names[at]);
      text_ += fmt::format("{},{},{}", line.holdings, seconds_text(line.held), hours_text(line.held));
      if (busy_) text_.append(",").append(busy_text(line));
      if (unusable_) text_ += fmt::format(",{},{}", seconds_text(line.unusable), hours_text(line.unusable));
      if (request_.prices) text_.append(",").append(cost_text(line));
      text_ += '\n';
    });
    print(text_);
    return total;
  }

  // Times and costs are strings, which no reader turns into binary fractions. `closing` ends the object.
  ReportLine print_json(const Json& closing) {
    text_ = "{\n";
    const auto add_member = [&](std::string_view name, const Json& value) {
      text_ += fmt::format("  \"{}\": {}", name, dump_json(value));
    };
    for (const auto& [name, value] : {std::pair("from", time_json(request_.period.from_ms)),
                                      {"to", time_json(request_.period.to_ms)},
                                      {"by", Json(request_.grouping.keys)},
                                      {"currency", or_null(currency())}}) {
      add_member(name, value);
      text_ += ",\n";
    }
    text_ += "  \"lines\": [";
    std::vector<std::string> keys;
    keys.reserve(headings_.size());
    for (const std::string& heading : headings_) keys.push_back(dump_json(heading) + ": ");
    const char* opening = "\n    {";
    ReportLine total = print_lines([&](const ReportLine& line) {
      text_ += std::exchange(opening, ",\n    {");
      for (std::size_t at = 0; at < shown_.size(); ++at) append_json_text(keys[at], line.names[shown_[at]]) += ", ";
      append_json_figures(line);
    });
    text_ += "\n  ],\n  \"total\": {";
    append_json_figures(total);
    for (const auto& each : closing.items()) {
      text_ += ",\n";
      add_member(each.key(), each.value());
    }
    print(text_ + "\n}\n");
    return total;
  }

 private:
  std::string currency() const { return request_.prices ? request_.prices->currency : ""; }
  std::string cost_text(const ReportLine& line) const { return decimal_text(line.cost, request_.decimals); }

  ReportLine print_lines(const std::function<void(const ReportLine&)>& append) {
    return report_.for_each_line([&](const ReportLine& line) {
      append(line);
      if (text_.size() < kPrintedAtOnce) return;
      print(text_);
      text_.clear();
    });
  }

  const std::vector<std::string>& cells_of(const ReportLine& line, const char* for_empty) {
    cells_.resize(shown_.size());
    for (std::size_t at = 0; at < shown_.size(); ++at) {
      cells_[at] = line.names[shown_[at]];
      if (cells_[at].empty()) cells_[at] = for_empty;
    }
    cells_.push_back(std::to_string(line.holdings));
    cells_.push_back(hours_text(line.held));
    if (busy_) cells_.push_back(line.busy ? busy_text(line) + "%" : "-");
    if (unusable_) cells_.push_back(hours_text(line.unusable));
    if (request_.prices) cells_.push_back(cost_text(line));
    return cells_;
  }

  // With an object of the JSON library for each line, the bill of 500 nodes would barely meet its 30 seconds.
  std::string& append_json_text(std::string_view key, const std::string& value) {
    const auto is_plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
    text_ += key;
    if (value.empty()) return text_ += "null";
    return std::ranges::all_of(value, is_plain) ? text_.append(1, '"').append(value) += '"' : text_ += dump_json(value);
  }

  void append_json_figures(const ReportLine& line) {
    text_.append(R"("holdings": )").append(std::to_string(line.holdings));
    append_json_text(R"(, "gpu_seconds": )", seconds_text(line.held));
    append_json_text(R"(, "gpu_hours": )", hours_text(line.held));
    if (busy_) append_json_text(R"(, "busy_percent": )", busy_text(line));
    if (unusable_) {
      append_json_text(R"(, "unusable_gpu_seconds": )", seconds_text(line.unusable));
      append_json_text(R"(, "unusable_gpu_hours": )", hours_text(line.unusable));
    }
    append_json_text(R"(, "cost": )", request_.prices ? cost_text(line) : "") += '}';
  }

  const UsageReport& report_;
  const ReportRequest& request_;
  std::vector<std::string> headings_;
  // For each heading, its place among a line's names.
  std::vector<std::size_t> shown_;
  bool busy_ = false;
  bool unusable_ = false;
  std::vector<std::string> cells_;
  std::string text_;
};

Json closing_json(std::uint64_t unseen_ends, const std::vector<Lapse>& lapses, bool checked) {
  Json closing;
  closing["unseen_ends"] = unseen_ends;
  if (!checked && lapses.empty()) return closing;
  closing["complete"] = lapses.empty();
  Json& missing = closing["missing"] = Json::array();
  for (const Lapse& lapse : lapses) {
    missing.push_back({{"node", lapse.node}, {"kind", lapse.kind}, {"message", lapse.message}});
  }
  return closing;
}

}  // namespace

void print_report(const UsageReport& report, const ReportForm& form, std::uint64_t unseen_ends,
                  const std::vector<Lapse>& lapses, bool checked) {
  ReportPrinter printer(report, form);
  const ReportLine total = form.format == "json"  ? printer.print_json(closing_json(unseen_ends, lapses, checked))
                           : form.format == "csv" ? printer.print_csv()
                                                  : printer.print_table();
  if (report.present().unusable) {
    log_event("{} GPU-hours in which the holder had no usable GPU are not billed", hours_text(total.unusable));
  }
  if (unseen_ends > 0) {
    log_event("holdings that ended while the agent, the kubelet or the host was down count until last seen: {}",
              unseen_ends);
  }
  for (const Lapse& lapse : lapses) log_event("node {} {}", lapse.node, lapse.message);
}

}  // namespace rocport::usage
