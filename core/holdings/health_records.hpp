#pragma once

#include <map>
#include <set>
#include <string>

#include "core/host/health.hpp"
#include "core/host/paths.hpp"

// Each card's signs, under /run/rocport-node. So the programs of a host agree, read the counters once between them, and
// know after a restart how long a card has been failing.
namespace rocport::inline core {

// `known`, or the record where that is newer, with the errors that are accepted.
CardSigns recall_signs(const HostPaths& paths, const std::string& address, CardSigns known = {});

// Writes `signs` if the other programs have a use for how they differ from `recalled`.
void record_signs(const HostPaths& paths, const std::string& address, const CardSigns& recalled,
                  const CardSigns& signs);

// These counts of uncorrected errors are no fault, until they change or the driver is loaded again.
void accept_errors(const HostPaths& paths, const std::string& address, const ErrorCounts& errors);

// For a start: by address, why each of `cards` must not be picked, if it must not. That includes a reset which may yet
// end well. The counters of a card in `at_work` are read only if that is due. It starts no thread, which a hung card
// would keep, and the shim with it, from becoming the runtime.
std::map<std::string, std::string> find_unfit_cards(const HostPaths& paths, const std::set<std::string>& cards,
                                                    const std::set<std::string>& at_work);

}  // namespace rocport::core
