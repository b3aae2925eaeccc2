#include "agent/recorder/backlog.hpp"

#include "agent/recorder/tracker_file.hpp"
#include "core/holdings/ended.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

std::string backlog_folder(const HostPaths& paths) {
  return paths.run + "/backlog";
}

}  // namespace

void add_to_backlog(const HostPaths& paths, const std::vector<usage::UsageInterval>& intervals) {
  const std::string folder = backlog_folder(paths);
  const std::string text = tracker_text({.intervals = intervals});
  const std::vector<std::string> files = backlog_files(paths);
  std::size_t bytes = text.size();
  for (const std::string& path : files) {
    if (const auto status = status_of(path)) bytes += status->st_size;
  }
  if (bytes > kLargestBacklog) fail("{} has reached its limit of {} MiB", folder, kLargestBacklog / kMiB);
  make_directories(folder, 0700);
  if (!may_keep_another(measure_room(open_file(folder, O_RDONLY | O_DIRECTORY)))) {
    fail("the file system of {} is three quarters full", folder);
  }
  const std::uint64_t number = files.empty() ? 0 : parse_number(base_name(files.back())).value_or(0) + 1;
  write_atomically(fmt::format("{}/{:012}", folder, number), text, {.mode = 0600, .durable = false});
}

std::vector<std::string> backlog_files(const HostPaths& paths) {
  std::vector<std::string> files;
  for (const std::string& name : list_directory(backlog_folder(paths))) {
    if (parse_number(name)) files.push_back(backlog_folder(paths) + "/" + name);
  }
  return files;
}

std::vector<usage::UsageInterval> read_backlog_file(const std::string& path) {
  return parse_tracker_state(read_file(path, kLargestBacklog), path).intervals;
}

}  // namespace rocport::agent
