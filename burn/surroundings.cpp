#include "burn/surroundings.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::burn {
namespace {

constexpr std::string_view kRenderNode = "/dev/dri/renderD";

// The number on the line that begins with `key`.
std::optional<std::uint64_t> keyed_number(std::string_view text, std::string_view key) {
  for (std::string_view line : split(text, '\n')) {
    if (take_field(line, ' ') != key) continue;
    line = trim(line);
    return parse_number(take_field(line, ' '));
  }
  return std::nullopt;
}

std::optional<std::uint64_t> number_in(const std::string& path) {
  return parse_number(read_attribute(path).value_or(""));
}

// The driver hides a GPU's properties from a process whose device cgroup denies that GPU.
std::vector<GrantedGpu> gpus_in_topology(const std::string& root) {
  constexpr std::uint64_t mi300a = 0x74a0;
  const std::string nodes = root + "/sys/devices/virtual/kfd/kfd/topology/nodes";
  std::vector<std::string> names = list_directory(nodes);
  std::ranges::stable_sort(names, {}, [](const std::string& name) { return name.size(); });
  std::vector<GrantedGpu> gpus;
  for (const std::string& name : names) {
    const std::string properties = read_attribute(fmt::format("{}/{}/properties", nodes, name)).value_or("");
    const auto value = [&](std::string_view key) { return keyed_number(properties, key).value_or(0); };
    const std::uint64_t minor = value("drm_render_minor");
    const std::uint64_t location = value("location_id");
    const std::string node = fmt::format("{}{}", kRenderNode, minor);
    if (value("simd_count") == 0 || !status_of(root + node)) continue;
    const std::string total = fmt::format("{}/sys/class/drm/renderD{}/device/mem_info_vram_total", root, minor);
    gpus.push_back({node,
                    fmt::format("{:04x}:{:02x}:{:02x}.{:x}", value("domain"), (location >> 8) & 0xff,
                                (location >> 3) & 0x1f, location & 7),
                    value("device_id") == mi300a ? 0 : number_in(total)});
  }
  return gpus;
}

// A GPU that has left the topology since the container's start is still in the report.
void add_reported_gpus(std::string_view report, std::vector<GrantedGpu>& gpus) {
  for (const std::string_view line : split(report, '\n')) {
    const std::size_t at = line.find(kRenderNode);
    if (!line.starts_with("GPU: ") || line.starts_with("GPU: none") || at == std::string_view::npos) continue;
    const std::string node(line.substr(at, line.find_first_not_of("0123456789", at + kRenderNode.size()) - at));
    if (std::ranges::count(gpus, node, &GrantedGpu::node) == 0) gpus.push_back({node});
  }
}

// Page cache that nobody uses counts as room, since the kernel gives it up.
std::uint64_t room_in_cgroup(const std::string& folder, bool unified) {
  const auto limit = number_in(folder + (unified ? "/memory.max" : "/memory.limit_in_bytes"));
  if (!limit) return UINT64_MAX;
  const std::uint64_t used = number_in(folder + (unified ? "/memory.current" : "/memory.usage_in_bytes")).value_or(0);
  const auto idle = keyed_number(read_attribute(folder + "/memory.stat").value_or(""),
                                 unified ? "inactive_file" : "total_inactive_file");
  return *limit - std::min(*limit, used - std::min(used, idle.value_or(0)));
}

std::uint64_t spare_system_memory(const std::string& root) {
  const auto kib = keyed_number(read_attribute(root + "/proc/meminfo").value_or(""), "MemAvailable:");
  std::uint64_t spare = kib ? *kib * 1024 : static_cast<std::uint64_t>(sysconf(_SC_AVPHYS_PAGES)) * getpagesize();
  const std::string cgroups = read_attribute(root + "/proc/self/cgroup").value_or("");
  for (std::string_view line : split(cgroups, '\n')) {
    take_field(line, ':');
    const std::string_view controllers = take_field(line, ':');
    if (!line.starts_with('/') || (!controllers.empty() && controllers != "memory")) continue;
    const std::string mount = fmt::format("{}/sys/fs/cgroup/{}", root, controllers);
    for (std::string path = clean_path(line);; path = parent_of(path)) {
      spare = std::min(spare, room_in_cgroup(mount + path, controllers.empty()));
      if (path.size() <= 1) break;
    }
  }
  return spare;
}

// The variable holds one number, or one for each GPU. Returns the largest.
std::optional<unsigned> count_in_variable(const char* name) {
  const char* const text = std::getenv(name);
  if (text == nullptr || *text == '\0') return std::nullopt;
  unsigned largest = 0;
  for (const std::string_view field : split(text, ',')) {
    const unsigned count = parse_number<unsigned>(trim(field)).value_or(0);
    if (count == 0) fail("{} is {}, and must hold whole numbers above 0", name, quote(text));
    largest = std::max(largest, count);
  }
  return largest;
}

}  // namespace

Surroundings read_surroundings(const std::string& root) {
  Surroundings found{.granted = gpus_in_topology(root),
                     .report = read_file_if_present(root + kReportFile, kMiB).value_or(""),
                     .replicas = count_in_variable("ROCPORT_GPU_REPLICAS").value_or(1),
                     .spare_system_bytes = spare_system_memory(root)};
  if (const auto gib = count_in_variable("ROCPORT_GPU_MEM_SHARE_GIB")) found.share_bytes = std::uint64_t{*gib} << 30;
  add_reported_gpus(found.report, found.granted);

  // access() asks the node's mode and the device cgroup, and not the driver, which might hang.
  const auto try_node = [&](const std::string& node) {
    if (found.refusal != 0 || access((root + node).c_str(), R_OK | W_OK) == 0) return;
    found.refusal = errno;
    found.refused_node = node;
  };
  try_node("/dev/kfd");
  for (const GrantedGpu& gpu : found.granted) try_node(gpu.node);

  for (const char* const name : {"ROCR_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"}) {
    if (const char* const value = std::getenv(name)) found.filters.push_back(fmt::format("{}={}", name, quote(value)));
  }
  return found;
}

}  // namespace rocport::burn
