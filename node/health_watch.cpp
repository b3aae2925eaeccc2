#include "node/health_watch.hpp"

#include <cerrno>

#include "core/holdings/health_records.hpp"

namespace rocport::node {

const std::map<std::string, CardSigns>& HealthWatch::check(const std::set<std::string>& cards, SignTime now) {
  std::map<std::string, CardSigns> before;
  std::set<std::string> unseen;
  for (const std::string& address : cards) {
    if (!signs_.contains(address)) unseen.insert(address);
    before[address] = recall_signs(paths_, address, signs_[address]);
  }
  signs_ = reader_.read(cards, [paths = paths_, before, unseen, now](const std::string& address) {
    const Recount recount = unseen.contains(address) ? Recount::now : Recount::when_due;
    return read_signs(paths.pci_device(address), before.at(address), now, recount);
  });
  for (const auto& [address, recalled] : before) {
    const auto [entry, hangs] = signs_.try_emplace(address, recalled);
    CardSigns& signs = entry->second;
    if (hangs) signs.answers = with_answer(recalled.answers, EBUSY, now);
    // A read that came late began with those of an earlier check.
    signs.accepted = recalled.accepted;
    record_signs(paths_, address, recalled, signs);
  }
  return signs_;
}

}  // namespace rocport::node
