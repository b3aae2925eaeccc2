#include "cli/top/view.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cli/top/report.hpp"
#include "core/sys/utc.hpp"

namespace rocport::cli {

void TopView::update(UseSample sample) {
  record_loads(history_, sample);
  sample_ = std::move(sample);
  warning_.clear();
}

void TopView::press(Key key) {
  const std::size_t step = key == Key::up || key == Key::down ? 1 : page_;
  switch (key) {
    case Key::up:
    case Key::page_up:
      first_row_ -= std::min(first_row_, step);
      break;
    case Key::down:
    case Key::page_down:
      first_row_ += step;
      break;
    case Key::last:
      // The next drawing brings it back to the last page.
      first_row_ = std::string::npos / 2;
      break;
    case Key::group:
      choice_ = grouped_ = !grouped_;
      [[fallthrough]];
    case Key::first:
      first_row_ = 0;
  }
}

// It names the unhealthy GPUs, whose rows may be scrolled away.
ScreenLine TopView::title(std::size_t width) const {
  ScreenLine line(width);
  line.add("rocport top  ", Ink::strong);
  if (!warning_.empty()) return line.add(warning_, Ink::bad);
  if (!sample_) return line;
  std::vector<unsigned> unhealthy;
  std::size_t in_use = 0;
  for (const GpuUse& use : sample_->gpus) {
    if (!use.status.health.healthy()) unhealthy.push_back(use.status.gpu.index);
    in_use += use.consumers.empty() ? 0 : 1;
  }
  const std::size_t count = sample_->gpus.size();
  line.add(fmt::format("{} GPU{}, {} in use", count, count == 1 ? "" : "s", in_use));
  if (!unhealthy.empty()) {
    line.add(", ").add(fmt::format("{} unhealthy (GPU {})", unhealthy.size(), index_ranges(unhealthy)), Ink::bad);
  }
  const std::string time = utc_text(sample_->wall_ms).substr(11, 8) + " UTC";
  if (line.used() + 2 + time.size() <= width) line.add_right(time, width, Ink::faint);
  return line;
}

std::vector<ScreenLine> TopView::draw(const Canvas& canvas) {
  std::vector<ScreenLine> lines = {title(canvas.width)};
  constexpr std::size_t frame = 3;
  if (!sample_ || canvas.height <= frame) return lines;
  page_ = canvas.height - frame;
  grouped_ = choice_.value_or(false);
  GpuTable table = draw_table(*sample_, history_, canvas, grouped_);
  if (!choice_ && table.rows.size() > page_) table = draw_table(*sample_, history_, canvas, grouped_ = true);
  const std::size_t shown = std::min(page_, table.rows.size());
  first_row_ = std::min(first_row_, table.rows.size() - shown);
  lines.push_back(std::move(table.heading));
  for (std::size_t row = 0; row < page_; ++row) {
    lines.push_back(row < shown ? std::move(table.rows[first_row_ + row]) : ScreenLine(canvas.width));
  }
  // Some terminals scroll when their last cell is written.
  const std::size_t width = std::max<std::size_t>(canvas.width, 1) - 1;
  ScreenLine& keys = lines.emplace_back(width);
  keys.add("q", Ink::strong).add(" quit  ").add("g", Ink::strong).add(grouped_ ? " ungroup" : " group");
  if (shown < table.rows.size()) {
    keys.add("  Up Down PgUp PgDn", Ink::strong).add(" scroll  ");
    keys.add_right(fmt::format("rows {}-{} of {}", first_row_ + 1, first_row_ + shown, table.rows.size()), width);
  }
  return lines;
}

}  // namespace rocport::cli
