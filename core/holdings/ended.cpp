#include "core/holdings/ended.hpp"

#include <linux/magic.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/system_log.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::string_view kDroppedHeading = "rocport-dropped-1";
constexpr int kDroppedFlags = O_NONBLOCK | O_NOFOLLOW;

std::string dropped_path(const HostPaths& paths) {
  return paths.run + "/dropped";
}

// It is also the lock of the record, since it needs no further inode and only root can open it.
Fd open_ended_folder(const HostPaths& paths) {
  const std::string folder = ended_holdings_folder(paths);
  mkdir(folder.c_str(), 0700);
  return open_file(folder, O_RDONLY | O_DIRECTORY);
}

Fd lock_dropped(const HostPaths& paths) {
  return lock_open_file(open_ended_folder(paths), ended_holdings_folder(paths), std::chrono::seconds(1));
}

// The first line is the record. Without one, the file is still the holding that it was made from.
DroppedHoldings read_dropped(const Fd& record) {
  const std::string text = read_all(record.get(), kMiB, "the count of dropped holdings");
  const std::vector<std::string_view> words = split(std::string_view(text).substr(0, text.find('\n')), ' ');
  if (words.size() == 4 && words[0] == kDroppedHeading) {
    return {parse_number(words[1]).value_or(1), parse_number<std::int64_t>(words[2]).value_or(0),
            parse_number<std::int64_t>(words[3]).value_or(0)};
  }
  const struct stat status = status_of(record);
  DroppedHoldings one{1, status.st_mtime * 1000, status.st_ctime * 1000};
  try {
    one.first_ms = parse_holding({}, text).since.wall_ms;
  } catch (const Error&) {
    // A holding is written once, so the file's own time is near enough.
    return one;
  }
  return one;
}

// The first dropped file becomes the record, which is then written in place: counting needs no free block or inode.
void drop_and_count(const HostPaths& paths, const std::string& holding) {
  Fd record = try_open(dropped_path(paths), O_RDWR | kDroppedFlags);
  const bool begins = !record && errno == ENOENT;
  if (begins) record = try_open(holding, O_RDWR | kDroppedFlags);
  if (!record) return;
  DroppedHoldings dropped = read_dropped(record);
  // If it has gone, the agent or another start has dealt with it.
  if ((begins ? std::rename(holding.c_str(), dropped_path(paths).c_str()) : unlink(holding.c_str())) != 0) return;
  if (begins) {
    send_to_system_log(LOG_WARNING, program_invocation_short_name, "",
                       fmt::format("{} has no room for more ended containers, so they are now counted and not billed; "
                                   "start rocport-agent, or make room there",
                                   paths.run));
  } else {
    ++dropped.count;
  }
  lseek(record.get(), 0, SEEK_SET);
  write_all(record.get(),
            fmt::format("{} {} {} {}\n", kDroppedHeading, dropped.count, dropped.first_ms, read_clocks().wall_ms),
            dropped_path(paths));
}

std::optional<DroppedHoldings> read_dropped_if_present(const HostPaths& paths) {
  const Fd record = try_open(dropped_path(paths), O_RDONLY | kDroppedFlags);
  if (!record && errno == ENOENT) return std::nullopt;
  if (!record) fail_errno("cannot open {}", printable(dropped_path(paths)));
  return read_dropped(record);
}

}  // namespace

// A tmpfs gives a folder 20 bytes for each name, "." and ".." among them, so the count needs no listing and follows
// what the agent removes. A disk has no such count, and its files take no memory.
EndedRoom measure_room(const Fd& folder) {
  struct statfs system {};
  if (fstatfs(folder.get(), &system) != 0) fail_errno("cannot measure the room for ended holdings");
  const std::int64_t names = system.f_type == TMPFS_MAGIC ? status_of(folder).st_size / 20 : 0;
  return {static_cast<std::uint64_t>(std::max<std::int64_t>(names - 2, 0)), system.f_blocks, system.f_bavail,
          system.f_files, system.f_ffree};
}

bool may_keep_another(const EndedRoom& room) {
  const auto leaves_a_quarter = [](std::uint64_t free, std::uint64_t all) { return all == 0 || free > (all - 1) / 4; };
  return room.files < kMostEndedHoldings && leaves_a_quarter(room.free_blocks, room.blocks) &&
         leaves_a_quarter(room.free_inodes, room.inodes);
}

void keep_for_agent(const HostPaths& paths, const std::vector<HoldingKey>& ended) {
  if (ended.empty()) return;
  try {
    const Fd folder = open_ended_folder(paths);
    for (const HoldingKey& key : ended) {
      const std::string name = holding_name(key);
      const std::string path = fmt::format("{}/{}", holdings_folder(paths), name);
      if (may_keep_another(measure_room(folder))) {
        renameat(AT_FDCWD, path.c_str(), folder.get(), name.c_str());
      } else if (flock(folder.get(), LOCK_EX | LOCK_NB) == 0) {
        drop_and_count(paths, path);
      }
    }
  } catch (const Error&) {
    return;
  }
}

std::optional<DroppedHoldings> read_dropped_holdings(const HostPaths& paths) {
  if (!status_of(dropped_path(paths)) && errno == ENOENT) return std::nullopt;
  const Fd lock = lock_dropped(paths);
  return read_dropped_if_present(paths);
}

void forget_dropped_holdings(const HostPaths& paths, const DroppedHoldings& booked) {
  if (!status_of(dropped_path(paths)) && errno == ENOENT) return;
  const Fd lock = lock_dropped(paths);
  if (read_dropped_if_present(paths) == booked && unlink(dropped_path(paths).c_str()) != 0) {
    fail_errno("cannot remove {}", printable(dropped_path(paths)));
  }
}

}  // namespace rocport::core
