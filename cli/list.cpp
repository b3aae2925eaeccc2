#include "cli/commands.hpp"
#include "core/holdings/holdings.hpp"
#include "core/host/rocm_trees.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "core/sys/utc.hpp"
#include "node/monitor.hpp"

namespace rocport::cli {
namespace {

struct ListOptions {
  bool json = false;
  std::string sysfs;
};

struct Listing {
  node::NodeSnapshot node;
  std::vector<RocmTree> trees;
  std::string why_no_tree;
  // Nothing where they cannot be known.
  std::optional<std::vector<Holding>> holdings;
};

std::vector<Holding> holders_of(const Gpu& gpu, std::vector<Holding> holdings) {
  std::erase_if(holdings, [&](const Holding& holding) { return !holding.holds(gpu.name); });
  return holdings;
}

Json holders_json(const std::vector<Holding>& holdings) {
  Json holders = Json::array();
  for (const Holding& holding : holdings) {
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
  }
  return holders;
}

Json gpu_json(const node::GpuStatus& status, const Listing& listing) {
  const Gpu& gpu = status.gpu;
  Json entry;
  entry["index"] = gpu.index;
  entry["id"] = gpu.name;
  entry["pci_address"] = gpu.pci_address;
  entry["partition"] = or_null(gpu.partition);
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
  entry["exclusive"] = listing.node.settings ? Json(status.policy.exclusive) : Json();
  const char* share = status.is_sliced() ? "time" : status.is_shared() ? "memory" : "none";
  entry["share"] = listing.node.settings ? Json(share) : Json();
  entry["replicas"] = status.is_sliced() ? Json(status.policy.replicas) : Json();
  entry["holders"] = listing.holdings ? holders_json(holders_of(gpu, *listing.holdings)) : Json();
  return entry;
}

std::string listing_json(const Listing& listing) {
  Json json;
  for (const char* key : {"gpus", "not_offered", "rocm"}) json[key] = Json::array();
  for (const node::GpuStatus& gpu : listing.node.gpus) json["gpus"].push_back(gpu_json(gpu, listing));
  for (const UnavailableGpu& absent : listing.node.inventory.unavailable) {
    Json& entry = json["not_offered"].emplace_back();
    entry["id"] = absent.name;
    entry["pci_address"] = or_null(absent.pci_address);
    entry["reason"] = absent.reason;
    entry["passed_through"] = absent.passed_through;
  }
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
  if (!gpu.vram_bytes) return "-";
  return fmt::format("{:.1f} GiB{}", static_cast<double>(*gpu.vram_bytes) / (1 << 30),
                     gpu.card->unified_memory ? " unified" : "");
}

std::string access_text(const Policy& policy) {
  if (policy.sharing == Sharing::time) return fmt::format("sliced:{}", policy.replicas);
  return policy.exclusive ? "exclusive" : "open";
}

// Every held, exclusive or sliced GPU, with a row for each holder.
std::string holders_text(const Listing& listing) {
  if (!listing.holdings) return "";
  std::vector<std::vector<std::string>> rows = {
      {"GPU", "ACCESS", "HOLDER", "PID", "SINCE", "POD UID", "NAME", "IMAGE", "OWNER"}};
  for (const auto& [gpu, health, policy, capacity] : listing.node.gpus) {
    const bool is_special = policy.exclusive || policy.sharing == Sharing::time;
    const std::string access = listing.node.settings ? access_text(policy) : "-";
    const std::vector<Holding> holders = holders_of(gpu, *listing.holdings);
    if (is_special && holders.empty()) rows.push_back({or_dash(gpu.index), access, "-", "-", "-", "-", "-", "-", "-"});
    for (const Holding& holding : holders) {
      rows.push_back({or_dash(gpu.index), access,
                      holding.holder.container + (holding.key.reserved ? " (starting)" : ""),
                      std::to_string(holding.key.process.pid), utc_text(holding.since.wall_ms / 1000 * 1000),
                      or_dash(holding.holder.pod_uid), or_dash(holding.holder.name), or_dash(holding.holder.image),
                      or_dash(holding.holder.owner)});
    }
  }
  return rows.size() > 1 ? "\n" + aligned_table(rows) : "";
}

std::string listing_text(const Listing& listing) {
  std::vector<std::vector<std::string>> rows = {
      {"INDEX", "ID", "PCI", "UUID", "KFD", "RENDER", "CARD", "TARGET", "CUS", "MEMORY", "NUMA", "MODE"}};
  for (const Gpu& gpu : listing.node.inventory.gpus) {
    const std::string mode =
        gpu.card->compute_partition + (gpu.card->memory_partition.empty() ? "" : "/" + gpu.card->memory_partition);
    rows.push_back({or_dash(gpu.index), gpu.name, gpu.pci_address, or_dash(uuid_of(gpu)), or_dash(gpu.kfd_node),
                    or_dash(gpu.render_minor, "renderD"), or_dash(gpu.card_minor, "card"), or_dash(gpu.gfx_target),
                    or_dash(gpu.cu_count), memory_text(gpu), or_dash(gpu.card->numa_node), or_dash(mode)});
  }
  std::string text = aligned_table(rows);
  if (listing.node.inventory.gpus.empty()) {
    text = fmt::format("No GPU: {}\n", why_no_gpus({.has_driver = listing.node.inventory.has_driver}));
  }
  for (const UnavailableGpu& absent : listing.node.inventory.unavailable) {
    const bool whole_card = absent.name == stable_name(absent.pci_address, std::nullopt);
    text += fmt::format("Not offered: {}: {}\n", whole_card ? absent.pci_address : absent.name, absent.reason);
  }
  text += holders_text(listing);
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
  return {node::judge_node(read_inventory({.sys = holds_sys ? folder + "/sys" : folder, .dev = ""}), std::nullopt)};
}

// The GPU table is most wanted when something else is broken.
Listing read_host() {
  const HostPaths paths;
  Listing listing{node::NodeMonitor(paths).look_once(node::NodeMonitor::Checks::none)};
  if (!listing.node.settings) log_event("the settings are left out: {}", listing.node.settings_trouble);
  try {
    listing.holdings = live_holdings(paths);
  } catch (const Error& error) {
    log_event("holders are left out: {}", error.what());
  }
  listing.trees = find_rocm_trees(paths, listing.node.settings.value_or(Settings()).rocm_prefixes);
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
