#include "agent/metrics/metrics.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "agent/metrics/exposition.hpp"

namespace rocport::agent {
namespace {

struct SensorMetric {
  Quantity quantity;
  Metric metric;
  // The label that tells a card's sensors apart.
  std::string_view part;
};

constexpr std::array<SensorMetric, 23> kSensorMetrics = {{
    {Quantity::busy, {"gpu_busy_ratio", "How busy the card's shaders are, from 0 to 1."}},
    {Quantity::memory_busy, {"gpu_memory_busy_ratio", "How busy the card's memory controller is, from 0 to 1."}},
    {Quantity::vram_size, {"gpu_vram_size_bytes", "The card's own memory; on an APU, the firmware's carve-out."}},
    {Quantity::vram_used, {"gpu_vram_used_bytes", "The card's own memory in use."}},
    {Quantity::gtt_size, {"gpu_gtt_size_bytes", "System memory that the card may use."}},
    {Quantity::gtt_used, {"gpu_gtt_used_bytes", "System memory that the card uses."}},
    {Quantity::temperature, {"gpu_temperature_celsius", "Temperature."}, "sensor"},
    {Quantity::critical_temperature, {"gpu_temperature_critical_celsius", "The driver's critical limit."}, "sensor"},
    {Quantity::power, {"gpu_power_watts", "Power drawn; on an APU, by the CPU too."}},
    {Quantity::power_cap, {"gpu_power_cap_watts", "The limit on power."}},
    {Quantity::clock, {"gpu_clock_hertz", "Clock frequency."}, "clock"},
    {Quantity::voltage, {"gpu_voltage_volts", "Voltage."}, "rail"},
    {Quantity::fan_speed, {"gpu_fan_speed_rpm", "Revolutions per minute of the fan."}},
    {Quantity::link_speed, {"gpu_pcie_transfers_per_second", "The present speed of each PCIe lane."}},
    {Quantity::max_link_speed, {"gpu_pcie_max_transfers_per_second", "The card's highest speed of a PCIe lane."}},
    {Quantity::link_width, {"gpu_pcie_lanes", "PCIe lanes in use."}},
    {Quantity::max_link_width, {"gpu_pcie_max_lanes", "PCIe lanes that the card has."}},
    {Quantity::pcie_replays, {"gpu_pcie_replays_total", "PCIe packets that were sent again."}},
    {Quantity::pcie_errors, {"gpu_pcie_errors_total", "PCIe errors, from AER."}, "severity"},
    {Quantity::corrected_errors, {"gpu_ras_correctable_errors_total", "Errors that ECC corrected."}, "block"},
    {Quantity::uncorrected_errors,
     {"gpu_ras_uncorrectable_errors_total", "Errors that ECC could not correct."},
     "block"},
    {Quantity::deferred_errors,
     {"gpu_ras_deferred_errors_total", "Uncorrectable errors in data that nothing has used yet."},
     "block"},
    {Quantity::bad_pages, {"gpu_bad_pages", "Pages of the card's memory that the driver has marked as bad."}},
}};

SeriesLabels with(SeriesLabels labels, const SeriesLabels& more) {
  labels.insert(labels.end(), more.begin(), more.end());
  return labels;
}

SeriesLabels names_of(const Holder& holder) {
  return {{"namespace", holder.pod_namespace}, {"pod", holder.pod}, {"container", holder.container}};
}

// A card's sensors speak for one container only if that alone has the card, and all of it.
SeriesLabels names_of_sole_tenant(const NodeState& state, const std::string& card) {
  const auto holds_it = [&](const Tenant& each) { return each.gpu == card && !each.only_watches; };
  const auto tenant = std::ranges::find_if(state.tenants, holds_it);
  const bool sole = std::ranges::count_if(state.tenants, holds_it) == 1 && tenant->portion.is_whole();
  return sole ? names_of(tenant->holder) : SeriesLabels();
}

void add_card(Exposition& out, const CardReadings& card, const NodeState& state) {
  const std::string name = stable_name(card.pci_address, std::nullopt);
  const SeriesLabels own = {{"gpu", name}, {"pci_address", card.pci_address}};
  const SeriesLabels tenanted = with(own, names_of_sole_tenant(state, name));
  out.add({"gpu_suspended", "1 while the card sleeps, when most of its sensors are not read."}, own, card.asleep);
  out.add({"gpu_unreadable_sensors", "Sensors that failed, hung or held no number in this scrape."}, own,
          card.unreadable);
  for (const Reading& reading : card.readings) {
    const SensorMetric& sensor = *std::ranges::find(kSensorMetrics, reading.quantity, &SensorMetric::quantity);
    // A counter must stay one series when the tenant changes, or increase() misses what happened between them.
    const SeriesLabels& labels = sensor.metric.is_counter() ? own : tenanted;
    out.add(sensor.metric, with(labels, {{std::string(sensor.part), reading.part}}), reading.value);
  }
}

SeriesLabels description_of(const node::GpuStatus& state) {
  const Gpu& gpu = state.gpu;
  const auto number = [](std::optional<unsigned> value) { return value ? std::to_string(*value) : ""; };
  return {{"index", number(gpu.index)},
          {"partition", number(gpu.partition)},
          {"uuid", uuid_of(gpu)},
          {"model", gpu.card->model},
          {"gfx_target", gpu.gfx_target},
          {"compute_partition", gpu.card->compute_partition},
          {"memory_partition", gpu.card->memory_partition},
          {"numa_node", number(gpu.card->numa_node)},
          {"pool", state.is_sliced()   ? "sliced"
                   : state.is_shared() ? "shared"
                                       : "whole"}};
}

double bytes_in(unsigned gib) {
  return static_cast<double>(std::uint64_t{gib} << kGibShift);
}

double bookable_bytes(const node::GpuStatus& gpu) {
  return gpu.is_shared() ? bytes_in(gpu.capacity.offered_gib) : static_cast<double>(gpu.gpu.vram_bytes.value_or(0));
}

double ratio_of(Portion portion, const node::GpuStatus& gpu) {
  const auto [part, whole] = portion.fraction_of(std::max(gpu.capacity.offered_gib, 1U));
  return static_cast<double>(part) / whole;
}

std::string kind_of(std::optional<Portion> portion) {
  if (!portion) return "unknown";
  return portion->is_whole() ? "whole" : portion->is_memory() ? "memory" : "time";
}

void add_tenant(Exposition& out, const Tenant& tenant, const node::GpuStatus& gpu, const NodeState& state) {
  const SeriesLabels labels =
      with({{"gpu", gpu.gpu.name}, {"pci_address", gpu.gpu.pci_address}}, names_of(tenant.holder));
  std::set<SeriesLabels> ways;
  double ratio = 0;
  for (const std::size_t at : tenant.claims) {
    const ClaimedPart& part = state.claims[at];
    ways.insert({{"portion", part.admin_access ? "admin" : kind_of(part.portion)}, {"claim", part.claim}});
    if (!part.admin_access) ratio += ratio_of(part.portion.value_or(Portion()), gpu);
  }
  if (ways.empty()) {
    ways.insert({{"portion", kind_of(tenant.portion)}});
    ratio = ratio_of(tenant.portion, gpu);
  }
  for (const SeriesLabels& way : ways) {
    out.add({"container_gpu_info", "Always 1; the labels say how the container has the GPU."}, with(labels, way), 1);
  }
  out.add({"container_gpu_memory_used_bytes", "GPU memory that the container's compute processes hold."}, labels,
          static_cast<double>(tenant.used_bytes));
  if (tenant.only_watches) return;
  out.add({"container_gpu_booked_ratio", "The container's part of the GPU, from 0 to 1."}, labels,
          std::min(ratio, 1.0));
  out.add({"container_gpu_memory_booked_bytes", "The container's share of memory, or else the size of its GPU."},
          labels, tenant.portion.is_memory() ? bytes_in(tenant.portion.amount) : bookable_bytes(gpu));
  if (!tenant.portion.is_memory()) return;
  out.add({"container_gpu_share_exceeded", "1 while the container is above its share, alone or with a claim's others."},
          labels, tenant.overruns());
}

// A claim counts once, however many use it.
void add_bookings(Exposition& out, const SeriesLabels& own, const node::GpuStatus& gpu, const NodeState& state) {
  std::vector<Portion> booked;
  bool held_outside = false;
  for (const Tenant& tenant : state.tenants) {
    if (tenant.gpu != gpu.gpu.name || !tenant.claims.empty()) continue;
    held_outside |= tenant.holder.pod.empty();
    if (!tenant.holder.pod.empty()) booked.push_back(tenant.portion);
  }
  for (const ClaimedPart& part : state.claims) {
    if (part.gpu == gpu.gpu.name && !part.admin_access) booked.push_back(part.portion.value_or(Portion()));
  }
  const double size = bookable_bytes(gpu);
  double bytes = 0;
  for (const Portion each : booked) bytes += each.is_memory() ? bytes_in(each.amount) : size * ratio_of(each, gpu);
  // Slices leave no room for shares.
  const bool held_whole = held_outside || std::ranges::any_of(booked, [&](Portion each) {
                            return each.is_whole() || (!each.is_memory() && !gpu.is_sliced());
                          });
  out.add({"gpu_memory_bookable_bytes", "Memory that containers can book."}, own, size);
  out.add({"gpu_memory_booked_bytes", "Memory that containers have booked."}, own, held_whole ? size : bytes);
  const unsigned replicas = gpu.time_slices();
  out.add({"gpu_slices_offered", "The GPU's time slices; 0 unless it is shared by time."}, own, replicas);
  out.add({"gpu_slices_booked", "Time slices that no further pod can have."}, own, slices_taken(booked, replicas));
}

// A whole GPU or one partition, and who is on it.
void add_gpu(Exposition& out, const node::GpuStatus& gpu, const NodeState& state) {
  const SeriesLabels own = {{"gpu", gpu.gpu.name}, {"pci_address", gpu.gpu.pci_address}};
  unsigned tenants = 0;
  for (const Tenant& tenant : state.tenants) {
    if (tenant.gpu != gpu.gpu.name) continue;
    add_tenant(out, tenant, gpu, state);
    if (!tenant.only_watches) ++tenants;
  }
  out.add({"gpu_info", "Always 1; the labels describe the GPU."}, with(own, description_of(gpu)), 1);
  out.add({"gpu_healthy", "1 if the GPU is healthy, else 0 with a reason."},
          with(own, {{"reason", std::string(gpu.health.healthy() ? "" : fault_name(gpu.health.fault))}}),
          gpu.health.healthy());
  if (const auto obstacle = state.obstacles.find(gpu.gpu.name); obstacle != state.obstacles.end()) {
    out.add(
        {"gpu_allocatable", "1 if the kubelet or the DRA driver can hand the GPU out, whether a pod has it or not."},
        own, obstacle->second.empty());
  }
  out.add({"gpu_containers", "Containers that hold the GPU or a share of it."}, own, tenants);
  add_bookings(out, own, gpu, state);
  out.add({"gpu_memory_used_bytes", "Memory that compute processes hold, in containers or not."}, own,
          state.used_bytes.contains(gpu.gpu.name) ? static_cast<double>(state.used_bytes.at(gpu.gpu.name)) : 0);
  if (const auto stops = state.overrun_stops.find(gpu.gpu.name); gpu.is_shared()) {
    out.add({"gpu_overrun_stops_total", "Containers that were ended for staying above their memory share."}, own,
            stops != state.overrun_stops.end() ? static_cast<double>(stops->second) : 0);
  }

  const auto seconds = state.ledger.gpu_seconds.find(gpu.gpu.name);
  out.add({"gpu_held_seconds_total", "GPU-seconds of all holders; a part of a card counts as its fraction."}, own,
          seconds != state.ledger.gpu_seconds.end() ? seconds->second : 0);
  std::map<SeriesLabels, double> seconds_by_holder;
  for (const usage::UsageInterval& interval : state.ledger.intervals) {
    if (interval.assignment.gpu != gpu.gpu.name) continue;
    const double held = static_cast<double>(interval.until.steady_ms - interval.since.steady_ms) / 1000;
    seconds_by_holder[with(own, names_of(interval.assignment.holder))] += held * interval.fraction();
  }
  for (const auto& [labels, sum] : seconds_by_holder) {
    out.add({"container_gpu_held_seconds_total", "GPU-seconds since the container took the GPU."}, labels, sum);
  }
}

// Also on GPUs that the snapshot no longer has.
void add_usability(Exposition& out, const LedgerStatus& ledger) {
  std::map<SeriesLabels, bool> usable;
  for (const usage::UsageInterval& interval : ledger.intervals) {
    usable[with({{"gpu", interval.gpu.name}}, names_of(interval.assignment.holder))] |= interval.phases.back().usable;
  }
  for (const auto& [labels, value] : usable) {
    out.add({"container_gpu_usable", "0 while the container holds a GPU that it did not get, or that has vanished."},
            labels, value);
  }
}

}  // namespace

std::string metrics_text(const NodeState& state, const std::vector<CardReadings>& cards,
                         const std::map<std::string, bool>& tasks) {
  Exposition out;
  for (const auto& [task, up] : tasks) {
    out.add({"agent_task_up", "0 while one of the agent's tasks fails; its log says why."}, {{"task", task}}, up);
  }
  out.add({"ledger_writable", "0 while the ledger cannot be written."}, {}, state.ledger.writable);
  out.add({"ledger_damaged_files", "Damaged ledgers that were set aside."}, {}, state.ledger.damaged_ledgers);
  out.add({"ledger_lost_holdings_total", "Holdings that will not be billed, since there was no room to keep them."}, {},
          static_cast<double>(state.ledger.lost_holdings));
  add_usability(out, state.ledger);
  for (const node::GpuStatus& gpu : state.node->gpus) add_gpu(out, gpu, state);
  for (const CardReadings& card : cards) add_card(out, card, state);
  return out.text();
}

}  // namespace rocport::agent
