#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/sys/fd.hpp"
#include "usage/tallies.hpp"

namespace rocport::usage {

// Sorts tallies by their names in bounded memory: in runs that go to a nameless file in TMPDIR, and are merged from
// there. SQLite's sorter takes so long for each line that a month's report would miss its second.
class TallySorter {
 public:
  explicit TallySorter(std::size_t run_bytes = 40 * kMiB) : run_bytes_(run_bytes) {}

  void add(std::string_view names, const Figures& figures);
  // Call it once, after the last add().
  void finish();
  void for_each(const Tallies::Sink& visit) const;

 private:
  void sort();
  void spill();

  const std::size_t run_bytes_;
  // Each record is the size of its names, the names, and the figures.
  std::string records_;
  std::vector<std::string_view> names_;
  Fd file_;
  // Where each run ends.
  std::vector<off_t> run_ends_;
};

}  // namespace rocport::usage
