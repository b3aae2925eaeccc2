#include "usage/answer.hpp"

#include <array>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "usage/ledger.hpp"

namespace rocport::usage {
namespace {

constexpr int kAnswerVersion = 1;
// An answer is made in the agent's memory.
constexpr std::size_t kLargestUsageAnswer = 32 * kMiB;
constexpr std::array kSentFigures = {&Figures::tariff,   &Figures::holdings, &Figures::held,
                                     &Figures::unusable, &Figures::busy_ms,  &Figures::measured_ms};

void check_size(const std::string& answer) {
  if (answer.size() > kLargestUsageAnswer) {
    fail("the answer is above {} MiB; ask for a shorter period or fewer keys", kLargestUsageAnswer / kMiB);
  }
}

void append_number(std::string& answer, auto number) {
  answer.append(std::to_string(number)).push_back('\0');
}

template <typename Number>
Number take_number(std::string_view& text) {
  const bool whole = text.find('\0') != std::string_view::npos;
  const std::optional<Number> number = parse_number<Number>(take_field(text, '\0'));
  if (!whole || !number) fail("its answer is damaged");
  return *number;
}

Json coverage_json(const Coverage& coverage) {
  Json json = {{"unseen_ends", coverage.unseen_ends}, {"nodes", Json::array()}, {"losses", Json::array()}};
  for (const auto& [name, node] : coverage.nodes) {
    Json watches = Json::array();
    for (const auto& [start_ms, end_ms, unseen] : node.watches) watches.push_back({start_ms, end_ms, unseen});
    json["nodes"].push_back({name, or_null(node.began_ms), std::move(watches)});
  }
  for (const auto& [key, loss] : coverage.losses) {
    json["losses"].push_back({key, loss.node, loss.start_ms, loss.end_ms, loss.holdings});
  }
  return json;
}

std::int64_t sent_time(const Json& json) {
  const auto milliseconds = json.get<std::int64_t>();
  if (milliseconds < 0 || milliseconds >> 48 != 0) fail("its answer holds an impossible time");
  return milliseconds;
}

Coverage coverage_of(const Json& json) {
  Coverage coverage{.unseen_ends = json.at("unseen_ends")};
  for (const Json& entry : json.at("nodes")) {
    NodeCoverage& node = coverage.nodes[entry.at(0)];
    if (!entry.at(1).is_null()) node.began_ms = sent_time(entry.at(1));
    for (const Json& each : entry.at(2)) {
      node.watches.push_back({sent_time(each.at(0)), sent_time(each.at(1)), each.at(2)});
    }
  }
  for (const Json& each : json.at("losses")) {
    coverage.add(Loss{each.at(0), each.at(1), sent_time(each.at(2)), sent_time(each.at(3)), each.at(4)});
  }
  return coverage;
}

}  // namespace

std::string usage_answer(const std::string& ledger, const Query& query, const Unwritten& unwritten) {
  std::string answer;
  Tallies tallies([&](std::string_view names, const Figures& figures) {
    answer += names;
    for (const auto figure : kSentFigures) append_number(answer, figures.*figure);
    check_size(answer);
  });
  Coverage coverage;
  const Database database = open_for_report(ledger);
  std::deque<Statement> none;
  scan_ledger(database, first_node_of(database), query, none, tallies, coverage);
  tallies.flush();
  for (const Watch& watch : unwritten.watches) {
    coverage.nodes[watch.node].watches.push_back({watch.start_ms, watch.end_ms});
  }
  Json head = {{"version", kAnswerVersion}, {"now_ms", read_clocks().wall_ms}, {"behind", unwritten.behind},
               {"bytes", answer.size()},    {"boots", boots_of(database)},     {"coverage", coverage_json(coverage)},
               {"tariffs", Json::array()}};
  for (const auto& [model, device_id, gfx_target, denominator] : tallies.tariffs()) {
    head["tariffs"].push_back({model, device_id, gfx_target, denominator});
  }
  return std::move(answer.insert(0, dump_json(head) + "\n"));
}

UsageAnswer::UsageAnswer(std::string_view text, const Grouping& grouping) {
  try {
    const Json head = parse_json(take_field(text, '\n'), "its answer");
    if (head.at("version") != kAnswerVersion) fail("its agent is of a later release; upgrade kubectl-rocport");
    if (head.at("bytes") != text.size()) fail("its answer is cut short");
    head_ = {sent_time(head.at("now_ms")), head.at("boots"), coverage_of(head.at("coverage")), head.at("behind")};
    for (const Json& each : head.at("tariffs")) {
      tariffs_.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
    }
  } catch (const nlohmann::json::exception& error) {
    fail("its answer is damaged: {}", printable(error.what()));
  }
  while (!text.empty()) {
    Figures& figures = tallies_.emplace_back(take_names(text, grouping.names()), Figures()).second;
    for (const auto figure : kSentFigures) figures.*figure = take_number<std::uint64_t>(text);
    if (figures.tariff >= tariffs_.size() || tariffs_[figures.tariff].denominator == 0) fail("its answer is damaged");
  }
}

void UsageAnswer::add_to(Tallies& tallies) const {
  std::vector<std::uint64_t> numbers;
  numbers.reserve(tariffs_.size());
  for (const Tariff& tariff : tariffs_) numbers.push_back(tallies.number_of(tariff));
  for (auto [names, figures] : tallies_) {
    figures.tariff = numbers[figures.tariff];
    tallies.add(names, figures);
  }
}

std::string counted_answer(const std::string& ledger, const Period& period, const std::set<std::string>& boots) {
  const Database database = open_ledger(ledger);
  // After a step of the clock, two ledgers can date the same time differently.
  Statement row = database.prepare(fmt::format(
      "SELECT key, steady_end_ms - (end_ms - start_ms), steady_end_ms FROM holdings WHERE end_ms >= ? - {0} AND "
      "start_ms <= ? + {0}",
      kDayMs));
  std::string answer;
  for (row.with(period.start(), period.end()); row.next_row(); check_size(answer)) {
    const std::string_view key = row.text(0);
    if (!boots.contains(boot_of(key))) continue;
    answer.append(key).push_back('\0');
    append_number(answer, row.number(1));
    append_number(answer, row.number(2));
  }
  return answer;
}

void read_counted_answer(std::string_view text, LedgerSet& files) {
  while (!text.empty()) {
    const std::string_view key = take_field(text, '\0');
    const auto start_ms = take_number<std::int64_t>(text);
    files.add_counted(key, start_ms, take_number<std::int64_t>(text));
  }
}

}  // namespace rocport::usage
