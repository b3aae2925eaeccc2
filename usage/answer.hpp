#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/sys/fd.hpp"
#include "usage/ledger_set.hpp"

// What an agent sends to `kubectl rocport usage`: a line of JSON, then fields that each end in a zero byte. Its
// figures are exact and have no price, so that the cluster's bill is rounded once.
namespace rocport::usage {

std::string usage_answer(const std::string& ledger, const Query& query, const Unwritten& unwritten);

struct AnswerHead {
  // The node's clock.
  std::int64_t now_ms = 0;
  std::set<std::string> boots;
  Coverage coverage;
  bool behind = false;
};

// Checks all of it, and only then lets add_to() pass the figures on. It refers to `text`.
class UsageAnswer {
 public:
  UsageAnswer(std::string_view text, const Grouping& grouping);

  const AnswerHead& head() const { return head_; }
  void add_to(Tallies& tallies) const;

 private:
  AnswerHead head_;
  std::vector<Tariff> tariffs_;
  std::vector<std::pair<std::string_view, Figures>> tallies_;
};

// For a report that also has files of these boots: the time that the ledger has counted in and around the period.
std::string counted_answer(const std::string& ledger, const Period& period, const std::set<std::string>& boots);
void read_counted_answer(std::string_view text, LedgerSet& files);

}  // namespace rocport::usage
