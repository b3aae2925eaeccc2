#include "cli/commands.hpp"
#include "cli/top/report.hpp"
#include "cli/top/sampler.hpp"
#include "core/host/rocm_trees.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"

namespace rocport::cli {
namespace {

struct ListOptions {
  bool json = false;
  std::string sysfs;
};

struct Listing : UseSample {
  std::vector<RocmTree> trees;
  std::string why_no_tree;
};

std::vector<Holding> holders_of(const Gpu& gpu, std::vector<Holding> holdings) {
  std::erase_if(holdings, [&](const Holding& holding) { return !holding.holds(gpu.name); });
  return holdings;
}

Json holders_json(const Gpu& gpu, const Listing& listing) {
  if (!listing.holdings) return nullptr;
  Json holders = Json::array();
  for (const Holding& holding : holders_of(gpu, *listing.holdings)) {
    Json& entry = holders.emplace_back();
    entry["container_id"] = holding.holder.container;
    entry["pid"] = holding.key.process.pid;
    entry["since"] = utc_text(holding.since.wall_ms);
    entry["door"] = holding.door;
    entry["pod_uid"] = or_null(holding.holder.pod_uid);
    entry["starting"] = holding.key.reserved;
    entry["name"] = or_null(holding.holder.name);
    entry["image"] = or_null(holding.holder.image);
    entry["owner"] = or_null(holding.holder.owner);
    entry["namespace"] = or_null(holding.holder.pod_namespace);
    entry["pod"] = or_null(holding.holder.pod);
  }
  return holders;
}

Json gpu_json(const GpuUse& use, const Listing& listing) {
  const node::GpuStatus& status = use.status;
  const Gpu& gpu = status.gpu;
  Json entry = identity_json(gpu);
  entry["uuid"] = or_null(uuid_of(gpu));
  entry["render_minor"] = gpu.render_minor;
  entry["gfx_target"] = or_null(gpu.gfx_target);
  entry["cu_count"] = or_null(gpu.cu_count);
  entry["vram_bytes"] = or_null(gpu.vram_bytes);
  entry["numa_node"] = or_null(gpu.card->numa_node);
  entry["card_minor"] = or_null(gpu.card_minor);
  entry["kfd_node"] = gpu.kfd_node;
  entry["kfd_gpu_id"] = or_null(gpu.kfd_gpu_id);
  entry["plugin_id"] = gpu.plugin_id;
  entry["device_id"] = fmt::format("0x{:04x}", gpu.device_id);
  entry["product_name"] = or_null(gpu.card->product_name);
  entry["hive_id"] = or_null(gpu.hive_id == 0 ? "" : std::to_string(gpu.hive_id));
  entry["xcc_count"] = gpu.xcc_count;
  entry["compute_partition"] = or_null(gpu.card->compute_partition);
  entry["memory_partition"] = or_null(gpu.card->memory_partition);
  entry["unified_memory"] = gpu.card->unified_memory;
  entry["exclusive"] = listing.node->settings ? Json(status.policy.exclusive) : Json();
  entry["share"] = listing.node->settings ? Json(node::sharing_name(status.policy.sharing)) : Json();
  entry["replicas"] = status.is_sliced() ? Json(status.policy.replicas) : Json();
  add_state_json(entry, use, *listing.node);
  entry["holders"] = holders_json(gpu, listing);
  return entry;
}

// Released scripts take each of "gpus" for a GPU that is there, so one that has vanished is among these.
Json not_offered_json(const Listing& listing) {
  Json entries = Json::array();
  for (const UnavailableGpu& absent : listing.node->inventory.unavailable) {
    entries.emplace_back(absence_json(absent))["vanished"] = false;
  }
  for (const GpuUse& use : listing.gpus) {
    if (use.status.is_present()) continue;
    const Gpu& gpu = use.status.gpu;
    auto entry = std::find_if(entries.begin(), entries.end(),
                              [&](const Json& each) { return text_member(each, "id") == gpu.name; });
    if (entry == entries.end()) {
      entry = entries.insert(entry, absence_json({gpu.name, gpu.pci_address, gpu.index, use.status.health.reason}));
    }
    (*entry)["vanished"] = true;
    add_state_json(*entry, use, *listing.node);
    (*entry)["holders"] = holders_json(gpu, listing);
  }
  return entries;
}

std::string listing_json(const Listing& listing) {
  Json json;
  for (const char* key : {"gpus", "not_offered", "rocm"}) json[key] = Json::array();
  for (const GpuUse& use : listing.gpus) {
    if (use.status.is_present()) json["gpus"].push_back(gpu_json(use, listing));
  }
  json["not_offered"] = not_offered_json(listing);
  for (const RocmTree& tree : listing.trees) {
    Json& entry = json["rocm"].emplace_back();
    entry["version"] = or_null(version_text(tree.version));
    entry["path"] = tree.path;
    entry["default"] = tree.is_default;
  }
  return dump_json(json, 2) + "\n";
}

std::string or_dash(const std::string& text) {
  return text.empty() ? "-" : text;
}

std::string or_dash(std::optional<unsigned> number, std::string_view prefix = "") {
  return number ? fmt::format("{}{}", prefix, *number) : "-";
}

std::string memory_text(const Gpu& gpu) {
  return gib_text(gpu.vram_bytes) + (gpu.vram_bytes && gpu.card->unified_memory ? " unified" : "");
}

std::string access_text(const Policy& policy) {
  if (policy.sharing == Sharing::time) return fmt::format("sliced:{}", policy.replicas);
  return policy.exclusive ? "exclusive" : "open";
}

// Every held, exclusive or sliced GPU, with a row for each holder. Pods get their columns only where there is one.
std::string holders_text(const Listing& listing) {
  if (!listing.holdings) return "";
  std::vector<std::vector<std::string>> rows = {
      {"GPU", "ACCESS", "HOLDER", "PID", "SINCE", "POD", "POD UID", "NAME", "IMAGE", "OWNER"}};
  for (const node::GpuStatus& status : listing.node->gpus) {
    const std::string index = std::to_string(status.gpu.index);
    const std::string access = listing.node->settings ? access_text(status.policy) : "-";
    const std::vector<Holding> holders = holders_of(status.gpu, *listing.holdings);
    if ((status.policy.exclusive || status.is_sliced()) && holders.empty()) {
      rows.push_back({index, access});
      rows.back().resize(rows.front().size(), "-");
    }
    for (const Holding& holding : holders) {
      const Holder& holder = holding.holder;
      rows.push_back({index, access, holder.container + (holding.key.reserved ? " (starting)" : ""),
                      std::to_string(holding.key.process.pid), utc_text(holding.since.wall_ms / 1000 * 1000),
                      or_dash(holder.qualified_pod()), or_dash(holder.pod_uid), or_dash(holder.name),
                      or_dash(holder.image), or_dash(holder.owner)});
    }
  }
  for (const char* heading : {"POD", "POD UID"}) {
    const auto column = std::ranges::find(rows.front(), heading) - rows.front().begin();
    if (std::any_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return row[column] != "-"; })) continue;
    for (auto& row : rows) row.erase(row.begin() + column);
  }
  return rows.size() > 1 ? "\n" + aligned_table(rows) : "";
}

std::vector<std::string> gpu_row(const GpuUse& use) {
  const Gpu& gpu = use.status.gpu;
  const std::string mode =
      gpu.card->compute_partition + (gpu.card->memory_partition.empty() ? "" : "/" + gpu.card->memory_partition);
  // The numbers of a GPU that has vanished may be another's by now.
  const auto number = [&](std::optional<unsigned> value, std::string_view prefix) {
    return use.status.is_present() ? or_dash(value, prefix) : "-";
  };
  return {or_dash(gpu.index),
          gpu.name,
          gpu.pci_address,
          or_dash(uuid_of(gpu)),
          number(gpu.kfd_node, ""),
          number(gpu.render_minor, "renderD"),
          number(gpu.card_minor, "card"),
          or_dash(gpu.gfx_target),
          or_dash(gpu.cu_count),
          memory_text(gpu),
          or_dash(gpu.card->numa_node),
          or_dash(mode),
          std::string(health_word(use.status)),
          load_text(use.gauges),
          gib_text(use.used_bytes),
          or_dash(gpu.card->model)};
}

std::string listing_text(const Listing& listing) {
  std::vector<std::vector<std::string>> rows = {{"INDEX", "ID", "PCI", "UUID", "KFD", "RENDER", "CARD", "TARGET", "CUS",
                                                 "MEMORY", "NUMA", "MODE", "HEALTH", "LOAD", "USED", "MODEL"}};
  for (const GpuUse& use : listing.gpus) rows.push_back(gpu_row(use));
  std::string text = (listing.gpus.empty() ? "" : aligned_table(rows)) + remarks_text(listing) + holders_text(listing);
  rows = {{"ROCM", "PATH"}};
  for (const RocmTree& tree : listing.trees) {
    rows.push_back({or_dash(version_text(tree.version)), tree.path, tree.is_default ? "default" : ""});
  }
  if (!listing.trees.empty()) text += "\n" + aligned_table(rows);
  if (!listing.why_no_tree.empty()) text += fmt::format("\nNo ROCm for containers: {}\n", listing.why_no_tree);
  return text;
}

// A dump says nothing about this host's nodes, settings or ROCm.
Listing read_dump(const std::string& folder) {
  if (!status_of(folder + "/.")) fail_errno("cannot read the sysfs dump {}", quote(folder));
  const bool holds_sys = status_of(folder + "/sys") && !status_of(folder + "/devices");
  return {sample_dump(holds_sys ? folder + "/sys" : folder)};
}

// The GPU table is most wanted when something else is broken.
Listing read_host() {
  const HostPaths paths;
  Listing listing{sample_host()};
  for (const std::string& trouble : listing.troubles) log_line(trouble);
  listing.trees = find_rocm_trees(paths, listing.node->settings.value_or(Settings()).rocm_prefixes);
  if (listing.trees.empty()) listing.why_no_tree = why_no_rocm_tree(paths);
  return listing;
}

}  // namespace

void define_list(CLI::App& command) {
  static ListOptions options;
  command.add_flag("--json", options.json, "Print JSON");
  command.add_option("--sysfs", options.sysfs, "Read this copy of /sys instead of the host");
  command.callback([] {
    const Listing listing = options.sysfs.empty() ? read_host() : read_dump(options.sysfs);
    print(options.json ? listing_json(listing) : listing_text(listing));
  });
}

}  // namespace rocport::cli
