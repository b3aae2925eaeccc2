#include "cli/top/report.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::cli {
namespace {

bool is_among_gpus(const UseSample& sample, const UnavailableGpu& absent) {
  return std::ranges::any_of(sample.gpus, [&](const GpuUse& use) { return use.status.gpu.name == absent.name; });
}

std::string_view kind_of(const Consumer& consumer) {
  if (consumer.is_pod()) return "pod";
  return consumer.is_process() ? "process" : "container";
}

std::string consumers_text(const UseSample& sample) {
  const bool has_pods = std::ranges::any_of(
      sample.gpus, [](const GpuUse& use) { return std::ranges::any_of(use.consumers, &Consumer::is_pod); });
  std::vector<std::vector<std::string>> rows;
  const auto add_row = [&](std::vector<std::string> cells, const std::string& pod, const std::string& name) {
    if (has_pods) cells.push_back(pod.empty() ? "-" : pod);
    // The last, since its characters may be of any width.
    cells.push_back(name.empty() ? "-" : name);
    rows.push_back(std::move(cells));
  };
  add_row({"GPU", "KIND", "PID", "USED"}, "POD", "NAME");
  for (const GpuUse& use : sample.gpus) {
    for (const Consumer& each : use.consumers) {
      add_row({std::to_string(use.status.gpu.index), std::string(kind_of(each)), std::to_string(each.pid),
               gib_text(each.bytes)},
              pod_text(each.holder), consumer_name(each));
    }
  }
  return rows.size() > 1 ? "\n" + aligned_table(rows) : "";
}

Json consumer_json(const Consumer& consumer) {
  Json entry;
  entry["kind"] = kind_of(consumer);
  entry["name"] = or_null(consumer.holder.name);
  entry["pid"] = consumer.pid;
  entry["container_id"] = or_null(consumer.holder.container);
  entry["image"] = or_null(consumer.holder.image);
  entry["namespace"] = or_null(consumer.holder.pod_namespace);
  entry["pod"] = or_null(consumer.holder.pod);
  entry["pod_uid"] = or_null(consumer.holder.pod_uid);
  entry["memory_used_bytes"] = consumer.bytes;
  return entry;
}

}  // namespace

std::string_view health_word(const node::GpuStatus& status) {
  if (!status.is_present()) return "vanished";
  return status.health.healthy() ? "healthy" : "unhealthy";
}

std::string load_text(const CardGauges& gauges) {
  if (gauges.asleep) return "asleep";
  return gauges.busy_percent ? fmt::format("{}%", *gauges.busy_percent) : "-";
}

std::string power_text(const CardGauges& gauges) {
  return gauges.watts ? fmt::format("{:.0f}W", *gauges.watts) : "-";
}

std::string temperature_text(const CardGauges& gauges) {
  return gauges.celsius ? fmt::format("{:.0f}C", *gauges.celsius) : "-";
}

std::string gib_text(std::optional<std::uint64_t> bytes) {
  return bytes ? fmt::format("{:.1f} GiB", static_cast<double>(*bytes) / (1U << 30U)) : "-";
}

std::string index_ranges(const std::vector<unsigned>& indices) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < indices.size(); first = ++last) {
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    ranges.push_back(std::to_string(indices[first]) + (last > first ? fmt::format("-{}", indices[last]) : ""));
  }
  return join(ranges, ",");
}

std::string pod_text(const Holder& holder) {
  if (!holder.pod.empty()) return holder.qualified_pod();
  return holder.pod_uid.empty() ? "" : "uid:" + holder.pod_uid;
}

std::string consumer_name(const Consumer& consumer) {
  const Holder& holder = consumer.holder;
  if (!holder.name.empty()) return holder.name;
  // As `docker ps` shortens it.
  const bool is_hash =
      holder.container.size() == 64 && holder.container.find_first_not_of("0123456789abcdef") == std::string::npos;
  return is_hash ? holder.container.substr(0, 12) : holder.container;
}

std::vector<std::string> gpu_remarks(std::span<const GpuUse> gpus) {
  struct Remark {
    std::string_view title;
    std::string_view cause;
    std::vector<unsigned> indices;
  };
  std::vector<Remark> remarks;
  for (const GpuUse& use : gpus) {
    const auto add = [&](std::string_view title, std::string_view cause) {
      auto same = std::ranges::find(remarks, cause, &Remark::cause);
      if (same == remarks.end()) same = remarks.insert(same, {title, cause});
      same->indices.push_back(use.status.gpu.index);
    };
    if (!use.status.health.healthy()) add("Unhealthy", use.status.health.reason);
    if (use.gauges.silent) add("No readings", "its sensors do not answer");
    if (!use.status.is_offered()) {
      add("Off offer", use.status.gpu.card->changing ? "its card is changing mode" : "its pool has offer = false");
    }
  }
  std::vector<std::string> lines(remarks.size());
  std::ranges::transform(remarks, lines.begin(), [](const Remark& each) {
    return fmt::format("{}: GPU {}: {}", each.title, index_ranges(each.indices), each.cause);
  });
  return lines;
}

std::vector<std::string> absence_remarks(const UseSample& sample) {
  const Inventory& inventory = sample.node->inventory;
  std::vector<std::string> lines;
  if (inventory.gpus.empty() && sample.node->inventory_trouble.empty()) {
    lines.push_back("No GPU: " + why_no_gpus({.has_driver = inventory.has_driver}));
  }
  for (const UnavailableGpu& absent : inventory.unavailable) {
    if (is_among_gpus(sample, absent)) continue;
    const bool whole_card = absent.name == stable_name(absent.pci_address, std::nullopt);
    lines.push_back(fmt::format("Not offered: {}: {}", whole_card ? absent.pci_address : absent.name, absent.reason));
  }
  return lines;
}

std::string remarks_text(const UseSample& sample) {
  std::string text;
  for (const auto& lines : {gpu_remarks(sample.gpus), absence_remarks(sample)}) {
    for (const std::string& line : lines) text += printable(line) + "\n";
  }
  return text;
}

Json identity_json(const Gpu& gpu) {
  Json entry;
  entry["index"] = gpu.index;
  entry["id"] = gpu.name;
  entry["pci_address"] = gpu.pci_address;
  entry["partition"] = or_null(gpu.partition);
  return entry;
}

void add_state_json(Json& entry, const GpuUse& use, const node::NodeSnapshot& node) {
  const Health& health = use.status.health;
  entry["model"] = or_null(use.status.gpu.card->model);
  entry["health"] = health_word(use.status);
  entry["fault"] = health.healthy() ? Json() : Json(fault_name(health.fault));
  entry["health_reason"] = or_null(health.reason);
  entry["offered"] = node.settings ? Json(use.status.is_offered() && use.status.is_present()) : Json();
  entry["asleep"] = use.gauges.asleep;
  entry["busy_percent"] = or_null(use.gauges.busy_percent);
  entry["memory_used_bytes"] = or_null(use.used_bytes);
  entry["memory_total_bytes"] = or_null(use.total_bytes);
  entry["power_watts"] = or_null(use.gauges.watts);
  entry["temperature_celsius"] = or_null(use.gauges.celsius);
}

Json absence_json(const UnavailableGpu& absent) {
  Json entry;
  entry["id"] = absent.name;
  entry["pci_address"] = or_null(absent.pci_address);
  entry["reason"] = absent.reason;
  entry["passed_through"] = absent.passed_through;
  entry["index"] = or_null(absent.index);
  return entry;
}

std::string sample_text(const UseSample& sample) {
  std::vector<std::vector<std::string>> rows = {{"GPU", "HEALTH", "LOAD", "USED", "MEMORY", "POWER", "TEMP", "MODEL"}};
  for (const GpuUse& use : sample.gpus) {
    rows.push_back({std::to_string(use.status.gpu.index), std::string(health_word(use.status)), load_text(use.gauges),
                    gib_text(use.used_bytes), gib_text(use.total_bytes), power_text(use.gauges),
                    temperature_text(use.gauges), use.status.gpu.card->model});
  }
  return (sample.gpus.empty() ? "" : aligned_table(rows)) + remarks_text(sample) + consumers_text(sample);
}

std::string sample_json(const UseSample& sample) {
  Json json;
  json["time"] = utc_text(sample.wall_ms);
  for (const char* key : {"gpus", "not_offered"}) json[key] = Json::array();
  for (const GpuUse& use : sample.gpus) {
    Json& entry = json["gpus"].emplace_back(identity_json(use.status.gpu));
    add_state_json(entry, use, *sample.node);
    entry["users"] = Json::array();
    for (const Consumer& consumer : use.consumers) entry["users"].push_back(consumer_json(consumer));
  }
  for (const UnavailableGpu& absent : sample.node->inventory.unavailable) {
    if (!is_among_gpus(sample, absent)) json["not_offered"].push_back(absence_json(absent));
  }
  return dump_json(json, 2) + "\n";
}

}  // namespace rocport::cli
