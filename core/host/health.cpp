#include "core/host/health.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <tuple>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

// Reading a sensor restarts the five seconds after which an idle GPU sleeps, so one that may sleep is asked rarely.
constexpr std::chrono::seconds kSleeperProbeInterval{30};
constexpr std::chrono::seconds kReadPatience{2};

using ErrorCounts = std::map<std::string, std::uint64_t>;

// During a reset a counter holds a sentence instead of "ue: N"; what it said before then stands.
ErrorCounts read_uncorrectable(const std::string& ras_folder, const ErrorCounts& before) {
  ErrorCounts counts;
  for (const std::string& file : list_directory(ras_folder)) {
    if (!file.ends_with("_err_count") && !file.starts_with("aca_")) continue;
    const std::string text = read_attribute(fmt::format("{}/{}", ras_folder, file)).value_or("");
    if (const auto known = before.find(file); known != before.end()) counts.insert(*known);
    for (const std::string_view line : split(text, '\n')) {
      if (!line.starts_with("ue:")) continue;
      if (const auto count = parse_number(trim(line.substr(3)))) counts[file] = *count;
    }
  }
  return counts;
}

// The driver has no reset counter, but while it resets a GPU it refuses sensor reads with one of these.
bool refuses_sensor_reads(const std::string& device) {
  return !read_attribute(device + "/gpu_busy_percent") && (errno == EPERM || errno == EBUSY);
}

bool was_replaced(const Gpu& old, const Inventory& inventory) {
  const auto replaces = [&](const Gpu& gpu) {
    if (gpu.pci_address != old.pci_address) return false;
    return gpu.partition.value_or(0) == old.partition.value_or(0) || gpu.compute_partition != old.compute_partition ||
           gpu.xcc_count != old.xcc_count;
  };
  const auto passed_through = [&](const UnavailableGpu& card) {
    return card.passed_through && card.pci_address == old.pci_address;
  };
  return std::ranges::any_of(inventory.gpus, replaces) || std::ranges::any_of(inventory.unavailable, passed_through);
}

Health vanished_health(const Gpu& gpu, const Inventory& inventory) {
  const auto absent = std::ranges::find(inventory.unavailable, gpu.name, &UnavailableGpu::name);
  const bool explained = absent != inventory.unavailable.end();
  return {Fault::vanished, "it has vanished: " + (explained ? absent->reason : "KFD lacks it; see the kernel log")};
}

// The inventory keeps the place of a GPU that lacks only its render node, and closes any other gap.
void keep_places_of_vanished(std::vector<WatchedGpu>& gpus, const Inventory& inventory) {
  unsigned closed_gaps = 0;
  for (auto& [gpu, health] : gpus) {
    const auto absent = std::ranges::find(inventory.unavailable, gpu.name, &UnavailableGpu::name);
    if (health.fault != Fault::vanished) {
      gpu.index += closed_gaps;
    } else if (absent == inventory.unavailable.end() || !absent->index) {
      ++closed_gaps;
    }
  }
}

}  // namespace

std::string_view fault_name(Fault fault) {
  switch (fault) {
    case Fault::vanished:
      return "vanished";
    case Fault::uncorrectable_errors:
      return "uncorrectable_errors";
    case Fault::lasting_reset:
      return "lasting_reset";
    case Fault::none:
      break;
  }
  return "none";
}

HealthWatch::Signs HealthWatch::read_signs(const std::string& device, Signs before, Time now) {
  Signs signs = std::move(before);
  const std::string power = read_attribute(device + "/power/runtime_status").value_or("active");
  signs.answers = power != "error";
  if (power != "active" && power != "unsupported") return signs;
  signs.uncorrectable = read_uncorrectable(device + "/ras", signs.uncorrectable);
  if (now < signs.next_probe) return signs;
  signs.answers = !refuses_sensor_reads(device);
  const bool may_sleep = read_attribute(device + "/power/control") == "auto";
  if (signs.answers && may_sleep) signs.next_probe = now + kSleeperProbeInterval;
  return signs;
}

Health HealthWatch::check_card(const std::string& address, Time now) {
  Card& card = cards_[address];
  // A read that waits for a wedged GPU's firmware cannot be interrupted, so it has a thread that we can leave behind.
  const bool overdue = card.reading.valid();
  if (!overdue) {
    std::packaged_task read(read_signs);
    card.reading = read.get_future();
    std::thread(std::move(read), paths_.pci_device(address), card.signs, now).detach();
  }
  const bool has_read =
      card.reading.wait_for(overdue ? std::chrono::seconds(0) : kReadPatience) == std::future_status::ready;
  if (has_read) card.signs = card.reading.get();
  if (has_read && card.signs.answers) {
    card.silent_since.reset();
  } else if (!card.silent_since) {
    card.silent_since = now;
  }

  for (const auto& [file, count] : card.signs.uncorrectable) {
    if (count == 0) continue;
    return {Fault::uncorrectable_errors,
            fmt::format("ras/{} counts {} uncorrectable errors; reloading the driver clears them", file, count)};
  }
  if (card.silent_since && now - *card.silent_since >= lasting_reset_) {
    return {Fault::lasting_reset, "it does not answer, as in a reset that does not end; see the kernel log"};
  }
  return {};
}

const std::vector<WatchedGpu>& HealthWatch::check(const Inventory& inventory, Time now) {
  std::vector<WatchedGpu> gpus;
  for (const Gpu& gpu : inventory.gpus) {
    const bool same_card = !gpus.empty() && gpus.back().gpu.pci_address == gpu.pci_address;
    gpus.push_back({gpu, same_card ? gpus.back().health : check_card(gpu.pci_address, now)});
  }
  for (const WatchedGpu& old : gpus_) {
    if (!was_replaced(old.gpu, inventory)) gpus.push_back({old.gpu, vanished_health(old.gpu, inventory)});
  }
  std::erase_if(
      cards_, [&](const auto& card) { return std::ranges::count(inventory.gpus, card.first, &Gpu::pci_address) == 0; });
  std::ranges::sort(gpus, {},
                    [](const WatchedGpu& each) { return std::tie(each.gpu.pci_address, each.gpu.partition); });
  keep_places_of_vanished(gpus, inventory);
  gpus_ = std::move(gpus);
  return gpus_;
}

}  // namespace rocport::core
