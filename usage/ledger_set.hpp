#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "usage/scan.hpp"

namespace rocport::usage {

// Each key starts with the boot in which its holding began, so only ledgers that share a boot can hold the same one.
std::string boot_of(std::string_view key);
std::set<std::string> boots_of(const Database& ledger);

// Ledger files that may overlap in any way: copies, exports, pruned ones, and those that were moved away while their
// holdings went on. Each millisecond of a holding counts once, as the ledger that was written last has it.
class LedgerSet {
 public:
  // A ledger that cannot be read is an error: there is no partial bill.
  explicit LedgerSet(const std::vector<std::string>& paths);

  // A ledger that is read elsewhere, and outranks all files. Returns those of its boots that a file has too.
  std::vector<std::string> add_live_ledger(const std::string& node, const std::set<std::string>& boots);
  // Time of such a boot that it has counted, on the steady clock.
  void add_counted(std::string_view key, std::int64_t start_ms, std::int64_t end_ms);

  void scan(const Query& query, Tallies& tallies, Coverage& coverage);

 private:
  struct File {
    std::string path;
    std::string node;
    bool named_after_pod = false;
    std::int64_t written_ms = 0;
    std::set<std::string> boots;
  };

  std::string node_of(const File& file) const;

  // The latest first.
  std::vector<File> files_;
  std::map<std::string, std::vector<std::size_t>> files_of_boot_;
  std::map<std::string, std::set<std::string>> nodes_of_boot_;
  Database counted_;
  std::optional<Statement> put_counted_;
};

}  // namespace rocport::usage
