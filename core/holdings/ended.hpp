#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/holdings/holding_file.hpp"
#include "core/sys/fd.hpp"

// The files of ended containers wait in /run for the agent, within bounds. Those past the bounds are only counted.
namespace rocport::inline core {

// 200 MB of memory, with pages of 4 KiB.
constexpr std::uint64_t kMostEndedHoldings = 50'000;

// The times are the wall clock's: the start of the first that was dropped, and the latest drop.
struct DroppedHoldings {
  std::uint64_t count = 0;
  std::int64_t first_ms = 0;
  std::int64_t last_ms = 0;

  bool operator==(const DroppedHoldings&) const = default;
};

// A file system that has no limit on blocks or inodes has 0 of them.
struct EndedRoom {
  std::uint64_t files = 0;
  std::uint64_t blocks = 0;
  std::uint64_t free_blocks = 0;
  std::uint64_t inodes = 0;
  std::uint64_t free_inodes = 0;
};

EndedRoom measure_room(const Fd& folder);
bool may_keep_another(const EndedRoom& room);

// Moves the files out of the holdings' folder, or drops and counts them. It never waits and never fails: a file that
// can be neither kept nor counted now is left for a later start.
void keep_for_agent(const HostPaths& paths, const std::vector<HoldingKey>& ended);

// Nothing if none. Both wait up to a second for a start that is counting, and then fail.
std::optional<DroppedHoldings> read_dropped_holdings(const HostPaths& paths);
// Removes the record only if it still equals `booked`.
void forget_dropped_holdings(const HostPaths& paths, const DroppedHoldings& booked);

}  // namespace rocport::core
