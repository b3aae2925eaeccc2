#pragma once

#include <string>
#include <string_view>

#include "agent/recorder/tracker.hpp"

// The tracker's state as a file under /run, so that an agent killed while the ledger's disk is full loses nothing.
namespace rocport::agent {

std::string tracker_text(const TrackerState& state);

// Damage, or another version, is an error that names `name`.
TrackerState parse_tracker_state(std::string_view text, std::string_view name);

}  // namespace rocport::agent
