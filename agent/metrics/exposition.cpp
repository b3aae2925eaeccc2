#include "agent/metrics/exposition.hpp"

#include <fmt/core.h>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// One byte that is not UTF-8 would make Prometheus drop the whole scrape.
std::string escaped(std::string_view text) {
  std::string value;
  for (const char byte : printable(text)) {
    if (byte == '\\' || byte == '"') value += '\\';
    value += byte;
  }
  return value;
}

}  // namespace

void Exposition::add(const Metric& metric, const SeriesLabels& labels, double value) {
  const auto [place, is_new] = places_.emplace(metric.name, families_.size());
  if (is_new) {
    families_.push_back(fmt::format("# HELP rocport_{0} {1}\n# TYPE rocport_{0} {2}\n", metric.name, metric.help,
                                    metric.is_counter() ? "counter" : "gauge"));
  }
  std::string set;
  for (const SeriesLabel& label : labels) {
    if (label.value.empty()) continue;
    set += fmt::format("{}{}=\"{}\"", set.empty() ? '{' : ',', label.name, escaped(label.value));
  }
  families_[place->second] += fmt::format("rocport_{}{}{} {}\n", metric.name, set, set.empty() ? "" : "}", value);
}

std::string Exposition::text() const {
  return join(families_, "");
}

}  // namespace rocport::agent
