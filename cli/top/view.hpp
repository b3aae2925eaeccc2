#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/top/table.hpp"

namespace rocport::cli {

enum class Key { up, down, page_up, page_down, first, last, group };

// What the live view shows, and where its reader is in it. It touches no terminal.
class TopView {
 public:
  void update(UseSample sample);
  // Says in the title why the figures are old, until the next update.
  void set_warning(std::string warning) { warning_ = std::move(warning); }
  // Pages are those of the last drawing.
  void press(Key key);

  // A title, the table's heading, the rows that fit, and the keys. Never more than the canvas holds.
  std::vector<ScreenLine> draw(const Canvas& canvas);

 private:
  ScreenLine title(std::size_t width) const;

  std::optional<UseSample> sample_;
  LoadHistory history_;
  std::string warning_;
  // Until the reader chooses, rows are grouped when they would not fit.
  std::optional<bool> choice_;
  bool grouped_ = false;
  std::size_t first_row_ = 0;
  std::size_t page_ = 1;
};

}  // namespace rocport::cli
