#include "usage/ledger_set.hpp"

#include <algorithm>

#include "usage/ledger.hpp"

namespace rocport::usage {

std::string boot_of(std::string_view key) {
  const std::size_t dot = key.find('.');
  return std::string(key.substr(0, dot == std::string_view::npos ? 0 : dot));
}

std::set<std::string> boots_of(const Database& ledger) {
  std::set<std::string> boots;
  // From one boot to the next through the index, since '/' follows '.'.
  Statement next = ledger.prepare("SELECT key FROM holdings WHERE key >= ? ORDER BY key LIMIT 1");
  for (std::string from; next.with(from).next_row();) {
    const std::string key(next.text(0));
    const std::string& boot = *boots.insert(boot_of(key)).first;
    const std::string after = boot.empty() ? key + '\1' : boot + '/';
    if (after <= from) ledger.fail_as_damaged("its keys are out of order");
    from = after;
  }
  return boots;
}

LedgerSet::LedgerSet(const std::vector<std::string>& paths) {
  for (const std::string& path : paths) {
    const Database ledger = open_for_report(path);
    const std::string node = first_node_of(ledger);
    files_.push_back({path, node, check_ledger_version(ledger) == 1 && is_named_after_pod(node),
                      ledger.query_number("SELECT written_ms FROM node"), boots_of(ledger)});
  }
  std::ranges::stable_sort(files_, std::greater(), &File::written_ms);
  for (std::size_t at = 0; at < files_.size(); ++at) {
    for (const std::string& boot : files_[at].boots) {
      files_of_boot_[boot].push_back(at);
      if (!files_[at].named_after_pod) nodes_of_boot_[boot].insert(files_[at].node);
    }
  }
}

std::vector<std::string> LedgerSet::add_live_ledger(const std::string& node, const std::set<std::string>& boots) {
  std::vector<std::string> shared;
  for (const std::string& boot : boots) {
    if (!files_of_boot_.contains(boot)) continue;
    nodes_of_boot_[boot].insert(node);
    shared.push_back(boot);
  }
  return shared;
}

void LedgerSet::add_counted(std::string_view key, std::int64_t start_ms, std::int64_t end_ms) {
  if (!put_counted_) {
    counted_.execute(
        "BEGIN; CREATE TABLE holdings (key TEXT, start_ms INTEGER, end_ms INTEGER, steady_end_ms INTEGER);"
        "CREATE INDEX keys ON holdings (key)");
    put_counted_.emplace(counted_.prepare("INSERT INTO holdings VALUES (?1, ?2, ?3, ?3)"));
  }
  put_counted_->with(key, start_ms, end_ms).run();
}

// A ledger that is named after a pod belongs to the one node that has the same boots. Failing that, the latest of the
// pods stands for them all, so that one machine is one line.
std::string LedgerSet::node_of(const File& file) const {
  if (!file.named_after_pod) return file.node;
  std::set<std::string> nodes;
  const File* latest = &file;
  for (const std::string& boot : file.boots) {
    if (const auto known = nodes_of_boot_.find(boot); known != nodes_of_boot_.end()) {
      nodes.insert(known->second.begin(), known->second.end());
    }
    latest = std::min(latest, &files_[files_of_boot_.at(boot).front()]);
  }
  if (nodes.empty()) return latest->node;
  return nodes.size() == 1 ? *nodes.begin() : file.node;
}

void LedgerSet::scan(const Query& query, Tallies& tallies, Coverage& coverage) {
  for (std::size_t at = 0; at < files_.size(); ++at) {
    std::set<std::size_t> later;
    for (const std::string& boot : files_[at].boots) {
      const std::vector<std::size_t>& sharing = files_of_boot_[boot];
      later.insert(sharing.begin(), std::ranges::find(sharing, at));
    }
    std::deque<Database> others;
    std::deque<Statement> counted;
    if (put_counted_) counted.push_back(counted_.prepare(kCountedTime));
    for (const std::size_t other : later) {
      counted.push_back(others.emplace_back(open_for_report(files_[other].path)).prepare(kCountedTime));
    }
    scan_ledger(open_for_report(files_[at].path), node_of(files_[at]), query, counted, tallies, coverage);
  }
}

}  // namespace rocport::usage
