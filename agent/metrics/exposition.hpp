#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace rocport::agent {

struct SeriesLabel {
  std::string name;
  std::string value;
  auto operator<=>(const SeriesLabel&) const = default;
};
using SeriesLabels = std::vector<SeriesLabel>;

// The name is without "rocport_".
struct Metric {
  std::string_view name;
  std::string_view help;

  bool is_counter() const { return name.ends_with("_total"); }
};

// Prometheus's text format. Debian has prometheus-cpp only as a shared library, which other distributions lack.
class Exposition {
 public:
  // A label with an empty value is left out.
  void add(const Metric& metric, const SeriesLabels& labels, double value);
  std::string text() const;

 private:
  std::vector<std::string> families_;
  std::map<std::string_view, std::size_t> places_;
};

}  // namespace rocport::agent
