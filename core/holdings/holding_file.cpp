#include "core/holdings/holding_file.hpp"

#include <algorithm>
#include <ctime>

#include "core/holdings/holder_text.hpp"
#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::string_view kHoldingHeading = "rocport-holding 1";

std::int64_t milliseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

}  // namespace

Instant read_clocks() {
  return {milliseconds_on(CLOCK_REALTIME), milliseconds_on(CLOCK_MONOTONIC)};
}

std::vector<Assignment> Holding::assignments() const {
  std::vector<Assignment> all;
  all.reserve(gpus.size());
  for (const std::string& gpu : gpus) all.push_back({holder, gpu});
  return all;
}

bool Holding::holds(std::string_view gpu_name) const {
  return std::ranges::find(gpus, gpu_name) != gpus.end();
}

std::string holdings_folder(const HostPaths& paths) {
  return paths.run + "/holdings";
}

std::string ended_holdings_folder(const HostPaths& paths) {
  return paths.run + "/ended";
}

std::string holding_name(const HoldingKey& key) {
  return fmt::format("{}.{}.{}.{}", key.process.boot_id, key.process.pid, key.process.start_ticks,
                     key.reserved ? "reserved" : "held");
}

std::optional<HoldingKey> parse_holding_name(std::string_view name) {
  const std::vector<std::string_view> parts = split(name, '.');
  if (parts.size() != 4) return std::nullopt;
  HoldingKey key{{std::string(parts[0]), parse_number<pid_t>(parts[1]).value_or(0), parse_number(parts[2]).value_or(0)},
                 parts[3] == "reserved"};
  if (key.process.pid <= 0 || holding_name(key) != name) return std::nullopt;
  return key;
}

std::string holding_text(const Holding& holding) {
  std::string text = fmt::format("{}\ncontainer {}\ndoor {}\npid-namespace {}\nwall-ms {}\nsteady-ms {}\n",
                                 kHoldingHeading, printable(holding.holder.container), holding.door,
                                 holding.pid_namespace, holding.since.wall_ms, holding.since.steady_ms);
  if (holding.kubernetes) text += fmt::format("pod {}\n", printable(holding.holder.pod_uid));
  const auto add_if_known = [&](std::string_view field, std::string_view value) {
    if (!value.empty()) text += fmt::format("{} {}\n", field, holder_text(value));
  };
  add_if_known("name", holding.holder.name);
  add_if_known("image", holding.holder.image);
  add_if_known("owner", holding.holder.owner);
  for (const std::string& gpu : holding.gpus) text += fmt::format("gpu {}\n", gpu);
  return text;
}

Holding parse_holding(const HoldingKey& key, std::string_view text) {
  if (take_field(text, '\n') != kHoldingHeading) {
    fail("the holding {} is damaged, or from a later release of rocport", printable(holding_name(key)));
  }
  Holding holding{.key = key};
  std::optional<std::int64_t> wall_ms;
  std::optional<std::int64_t> steady_ms;
  while (!text.empty()) {
    std::string_view value = take_field(text, '\n');
    const std::string_view field = take_field(value, ' ');
    if (field == "container") holding.holder.container = value;
    if (field == "name") holding.holder.name = holder_text(value);
    if (field == "image") holding.holder.image = holder_text(value);
    if (field == "owner") holding.holder.owner = holder_text(value);
    if (field == "door") holding.door = value;
    if (field == "pid-namespace") holding.pid_namespace = value;
    if (field == "wall-ms") wall_ms = parse_number<std::int64_t>(value);
    if (field == "steady-ms") steady_ms = parse_number<std::int64_t>(value);
    if (field == "gpu" && !holding.holds(value)) holding.gpus.emplace_back(value);
    if (field == "pod") {
      holding.kubernetes = true;
      holding.holder.pod_uid = value;
    }
  }
  const auto is_time = [](std::int64_t milliseconds) { return milliseconds >= 0 && milliseconds >> 48 == 0; };
  holding.since = {wall_ms.value_or(-1), steady_ms.value_or(-1)};
  if (!is_time(holding.since.wall_ms) || !is_time(holding.since.steady_ms) || holding.gpus.empty()) {
    fail("the holding {} is damaged", printable(holding_name(key)));
  }
  return holding;
}

std::optional<Holding> read_holding(const std::string& folder, const HoldingKey& key) {
  const std::string path = folder + "/" + holding_name(key);
  const Fd file = try_open(path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW);
  if (!file && errno == ENOENT) return std::nullopt;
  if (!file) fail_errno("cannot open {}", printable(path));
  return parse_holding(key, read_all(file.get(), kMiB, path));
}

}  // namespace rocport::core
