#include "core/start/resolve.hpp"

#include <sys/sysmacros.h>

#include <algorithm>

#include "core/grant/nodes.hpp"
#include "core/grant/pod.hpp"
#include "core/holdings/card_change.hpp"
#include "core/holdings/node_records.hpp"
#include "core/holdings/reservation.hpp"
#include "core/host/pci.hpp"
#include "core/start/access.hpp"
#include "core/start/docker_record.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::inline core {
namespace {

// Its major is allocated when the driver loads.
DeviceNode host_kfd(const HostPaths& paths) {
  const auto status = status_of(paths.kfd_node());
  if (!status) return {std::string(kKfdPath)};
  if (!S_ISCHR(status->st_mode)) fail("the host's {}/kfd is not a device node; remove it and reload amdgpu", paths.dev);
  return {std::string(kKfdPath), major(status->st_rdev), minor(status->st_rdev)};
}

std::set<unsigned> graphics_minors(const Container& container, const Inventory& inventory, const HostPaths& paths) {
  std::set<unsigned> minors;
  for (const auto& [node, gid] : container.nodes) {
    if (node.major != kDrmMajor || node.minor < kFirstRenderMinor) continue;
    if (std::ranges::count(inventory.gpus, node.minor, &Gpu::render_minor) != 0) continue;
    const auto vendor = read_attribute(fmt::format("{}/class/drm/renderD{}/device/vendor", paths.sys, node.minor));
    if (vendor == fmt::format("{:#06x}", kAmdVendor)) minors.insert(node.minor);
  }
  return minors;
}

Surroundings read_surroundings(const HostPaths& paths, const Settings& settings, const Container& container) {
  using namespace std::chrono_literals;
  Surroundings host{.rootless = is_rootless(paths)};
  host.names_nodes = is_privileged(container) && has_gpu_nodes(container) && docker_names_gpu_nodes(container);
  const bool asks = container.is_served() || !selector_text(container, settings.accept_variables).empty();
  if (!asks && (!has_gpu_nodes(container) || (is_privileged(container) && !host.names_nodes))) return host;
  host.inventory = read_inventory(paths, detail_needed(container, settings), asks ? 2000ms : kUsualPatience);
  if (!host.rootless) record_numbering(paths, host.inventory);
  host.kfd = host_kfd(paths);
  host.graphics_minors = graphics_minors(container, host.inventory, paths);
  host.has_dxg = !host.inventory.has_driver && status_of(paths.dev + "/dxg");
  return host;
}

Grant left_alone(std::string_view reason) {
  return {.adopted = true, .notes = {fmt::format("left as the engine made it: {}", reason)}, .hands_off = true};
}

}  // namespace

ContainerIdentity identity_of(const Container& container, std::string id, pid_t pid, Door door) {
  return {std::move(id), pid, door, is_kubernetes(container), pod_uid_of(container)};
}

std::optional<Grant> resolve_grant(const HostPaths& paths, const StartSettings& settings, const Container& container,
                                   const ContainerIdentity& identity) {
  const bool requests = makes_request(container, settings.settings.accept_variables);
  if (requests && !settings.error.empty()) throw Error(settings.error);
  if (requests) require_valid_id(identity.container_id);
  if (!settings.known) return left_alone(settings.error);
  Surroundings host;
  try {
    host = read_surroundings(paths, settings.settings, container);
  } catch (const Error& error) {
    if (requests) throw;
    return left_alone(error.what());
  }
  std::optional<Grant> grant = decide_grant(container, settings.settings, host);
  if (grant && grant->needs_reserved != 0) {
    if (host.rootless) {
      fail("any:N needs the host's record of holders, which a rootless engine cannot keep; name the GPUs");
    }
    host.reserved = reserve_free_gpus(paths, settings.settings, host.inventory, identity, grant->needs_reserved);
    if (host.reserved.empty()) fail("the GPUs that were reserved for this container are gone");
    grant = decide_grant(container, settings.settings, host);
  }
  if (grant) refuse_changing_cards(paths, grant->gpus);
  if (grant && !settings.error.empty()) grant->notes.push_back("the settings last read apply: " + settings.error);
  return grant;
}

}  // namespace rocport::core
