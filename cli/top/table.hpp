#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/top/line.hpp"
#include "cli/top/sample.hpp"

// The live view's table: a row for each card, and below it the partitions and who is on them.
namespace rocport::cli {

// By PCI address: each card's last loads in per cent, the newest last.
using LoadHistory = std::map<std::string, std::deque<std::optional<unsigned>>>;

void record_loads(LoadHistory& history, const UseSample& sample);

struct Canvas {
  std::size_t width = 80;
  std::size_t height = 24;
  bool unicode = true;
};

struct GpuTable {
  ScreenLine heading;
  std::vector<ScreenLine> rows;
};

// If `grouped`, a card's partitions and consumers share one row.
GpuTable draw_table(const UseSample& sample, const LoadHistory& history, const Canvas& canvas, bool grouped);

}  // namespace rocport::cli
