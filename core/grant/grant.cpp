#include "core/grant/grant.hpp"

#include <algorithm>

#include "core/grant/nodes.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::string_view kDxgPath = "/dev/dxg";

bool same_number(const DeviceNode& one, const DeviceNode& other) {
  return one.major == other.major && one.minor == other.minor;
}

bool lists_number(const std::vector<ListedNode>& nodes, const DeviceNode& node) {
  return std::ranges::any_of(nodes, [&](const ListedNode& listed) { return same_number(listed.node, node); });
}

std::optional<unsigned> bound_render_minor(const SpecMount& mount) {
  return mount.is_bind ? number_after("/dev/dri/renderD", mount.source) : std::nullopt;
}

// Rootless Podman has no device rules, so its annotation has to tell.
bool has_every_device(const Container& container) {
  return is_privileged(container) || container.annotation("io.podman.annotations.privileged") == "TRUE";
}

// By number, since an engine can rename a node.
std::vector<ListedNode> listed_amd_nodes(const Container& container, const Surroundings& host) {
  std::set<unsigned> minors = host.graphics_minors;
  for (const Gpu& gpu : host.inventory.gpus) {
    minors.insert(gpu.render_minor);
    if (gpu.card_minor) minors.insert(*gpu.card_minor);
  }
  std::vector<ListedNode> nodes = container.nodes;
  if (host.rootless && !container.is_served()) {
    for (const SpecMount& mount : container.mounts) {
      if (const auto minor = bound_render_minor(mount)) nodes.push_back({{mount.destination, kDrmMajor, *minor}});
      if (mount.is_bind && mount.source == kKfdPath) {
        nodes.push_back({{mount.destination, host.kfd.major, host.kfd.minor}});
      }
    }
  }
  std::erase_if(nodes, [&](const ListedNode& listed) {
    const DeviceNode& node = listed.node;
    return node.major == kDrmMajor ? !minors.contains(node.minor) : host.kfd.major == 0 || !same_number(node, host.kfd);
  });
  return nodes;
}

// Which GPUs the spec gives the container already. They are booked and get its owner, so a GPU must count only if the
// engine, the kubelet or one of our doors meant it, and never for a mere request:
// - With no door of ours, it is one whose render node is listed beside /dev/kfd, as by --device. A privileged container
//   lists every node whatever it is for, so it holds none.
// - After the shim or CDI, it is one that is listed, but for two cases in which the list says nothing: a privileged
//   container's, again, and a node under a mount of the host's, which the shim does not list. There the exact device
//   rules that our doors add tell which were meant.
// - If an engine has kept no such rule, the list is all that there is to go by.
std::vector<Gpu> held_gpus(const Container& container, const std::vector<ListedNode>& nodes, const Surroundings& host) {
  const bool privileged = has_every_device(container);
  std::vector<Gpu> held;
  if (!container.is_served() && (privileged || !lists_number(nodes, host.kfd))) return held;
  std::vector<Gpu> listed;
  for (const Gpu& gpu : host.inventory.gpus) {
    const DeviceNode node = render_node(gpu.render_minor);
    const bool is_listed = lists_number(nodes, node);
    const bool by_rule = container.is_served() && (privileged || mount_over(container.mounts, node.path) != nullptr);
    if (by_rule ? has_exact_rule(container, node) : is_listed) held.push_back(gpu);
    if (is_listed) listed.push_back(gpu);
  }
  return held.empty() ? listed : held;
}

std::vector<DeviceNode> nodes_to_request(const Container& container, const std::vector<Gpu>& gpus,
                                         const DeviceNode& kfd, bool with_cards) {
  std::vector<DeviceNode> nodes = {kfd};
  for (const Gpu& gpu : gpus) std::ranges::move(nodes_of(gpu, with_cards), std::back_inserter(nodes));
  for (const ListedNode& listed : container.nodes) {
    const auto wanted = std::ranges::find(nodes, listed.node.path, &DeviceNode::path);
    if (wanted != nodes.end() && *wanted != listed.node) {
      fail("the container already has another device at {}; drop that device option", wanted->path);
    }
  }
  return nodes;
}

// An index, a target, "all" and "any:N" rest on the whole list of GPUs. A name does not.
void require_settled(const Selector& selector, const Inventory& inventory) {
  const bool by_name = selector.kind == Selector::Kind::listed &&
                       std::ranges::none_of(selector.entries,
                                            [](const auto& entry) { return entry.first || !entry.gfx_target.empty(); });
  if (inventory.unsettled.empty() || by_name) return;
  fail("the driver is still setting up its GPUs ({}); try again, or ask for a GPU by its name", inventory.unsettled);
}

// The names of the GPUs that `selector` would take in, were they offered.
std::vector<std::string> left_out_of(const Selector& selector, const Settings& settings, std::vector<Gpu> gpus) {
  std::erase_if(gpus, [&](const Gpu& gpu) { return !selects(selector, gpu) || singles_out(selector, gpu); });
  return kept_back(settings.pools, gpus);
}

std::vector<Gpu> select_offered(const Selector& selector, const Settings& settings, const Inventory& inventory) {
  std::vector<Gpu> gpus = select_gpus(selector, inventory);
  if (settings.pools.empty()) return gpus;
  const std::vector<std::string> left_out = left_out_of(selector, settings, gpus);
  std::erase_if(gpus, [&](const Gpu& gpu) { return std::ranges::count(left_out, gpu.name) != 0; });
  if (gpus.empty() && !left_out.empty()) {
    fail("the settings keep every such GPU back with offer = false; ask for one by name: {}", first_few(left_out));
  }
  return gpus;
}

void note_what_is_kept_back(Grant& grant, std::string_view selector, const Settings& settings,
                            const Inventory& inventory) {
  if (std::ranges::all_of(settings.pools, [](const Pool& pool) { return pool.policy.offered; })) return;
  const std::vector<std::string> left_out = left_out_of(parse_selector(selector), settings, inventory.gpus);
  if (!left_out.empty()) grant.notes.push_back("left out, as the settings say offer = false: " + first_few(left_out));
}

void serve_selector(Grant& grant, const Selector& selector, const Container& container, const Settings& settings,
                    const Surroundings& host) {
  if (host.has_dxg && !host.inventory.has_driver) {
    fail("this host is WSL, which has no /dev/kfd; pass --device {} instead of asking for a GPU", kDxgPath);
  }
  require_settled(selector, host.inventory);
  grant.picked = selector.kind == Selector::Kind::any && !host.inventory.gpus.empty();
  grant.takes_all = selector.kind == Selector::Kind::all;
  if (grant.picked && host.reserved.empty()) grant.needs_reserved = selector.count;
  grant.gpus = grant.picked ? host.reserved : select_offered(selector, settings, host.inventory);
  grant.requested = nodes_to_request(container, grant.gpus, host.kfd, settings.card_nodes);
}

void add_compute_nodes(Grant& grant, const Container& container, const Surroundings& host) {
  grant.needed = {host.kfd};
  for (const Gpu& gpu : grant.gpus) grant.needed.push_back(render_node(gpu.render_minor));
  if (grant.adopted || mount_over(container.mounts, "/dev/dri") == nullptr) return;
  for (const Gpu& gpu : host.inventory.gpus) {
    const DeviceNode node = render_node(gpu.render_minor);
    if (std::ranges::count(grant.needed, node) == 0) grant.beside.push_back(node);
    if (gpu.card_minor && has_exact_rule(container, card_node(*gpu.card_minor))) {
      grant.beside.push_back(card_node(*gpu.card_minor));
    }
  }
}

// Video and Vulkan need a render node and nothing else. A privileged container lists every node whatever it is for, so
// it counts only if its user has named some too.
void keep_render_nodes(Grant& grant, const Container& container, const Surroundings& host) {
  const bool privileged = has_every_device(container);
  std::erase_if(grant.listed, [&](const ListedNode& listed) {
    if (listed.node.major != kDrmMajor) return !host.names_nodes;
    return listed.node.minor < kFirstRenderMinor || (privileged && !host.names_nodes);
  });
  for (const auto& [node, gid] : grant.listed) {
    grant.needed.push_back(node.major == kDrmMajor ? render_node(node.minor) : host.kfd);
  }
}

bool has_dxg(const Container& container) {
  return std::ranges::any_of(container.nodes, [](const auto& listed) { return listed.node.path == kDxgPath; }) ||
         std::ranges::count(container.mounts, kDxgPath, &SpecMount::source) != 0;
}

}  // namespace

bool has_gpu_nodes(const Container& container) {
  return std::ranges::any_of(container.nodes, [](const auto& listed) { return listed.node.major == kDrmMajor; }) ||
         std::ranges::any_of(container.mounts, [](const auto& mount) { return bound_render_minor(mount).has_value(); });
}

bool concerns_us(const Container& container) {
  return makes_request(container, true) || has_gpu_nodes(container) ||
         !ignored_requests(container, true, false).empty();
}

Detail detail_needed(const Container& container, const Settings& settings) {
  if (!container.is_served() && lower_case(selector_text(container, settings.accept_variables)).starts_with("any:")) {
    return Detail::full;
  }
  const bool lists_card = std::ranges::any_of(container.nodes, [](const ListedNode& listed) {
    return listed.node.major == kDrmMajor && listed.node.minor < kFirstRenderMinor;
  });
  return settings.card_nodes || lists_card ? Detail::cards : Detail::render_nodes;
}

std::optional<Grant> decide_grant(const Container& container, const Settings& settings, const Surroundings& host) {
  const Inventory& inventory = host.inventory;
  const std::string_view selector = selector_text(container, settings.accept_variables);
  if (!selector.empty() && inventory.gpus.empty() && has_dxg(container)) {
    return Grant{.adopted = true,
                 .notes = {"its request for GPUs is ignored: it has WSL's /dev/dxg, which needs nothing of rocport's"},
                 .hands_off = true};
  }
  Grant grant{
      .listed = listed_amd_nodes(container, host), .gpus_of_host = inventory.gpus.size(), .rootless = host.rootless};
  grant.gpus = held_gpus(container, grant.listed, host);
  const bool holds_already = !grant.gpus.empty();
  if (!holds_already && container.is_served()) {
    fail(
        "the container's nodes belong to no GPU of this host: {}",
        inventory.gpus.empty() ? why_no_gpus(inventory) : "they are stale; run `rocport cdi generate` and recreate it");
  }
  grant.adopted = !container.is_served() && (holds_already || selector.empty());
  if (!holds_already && !selector.empty()) {
    serve_selector(grant, parse_selector(selector), container, settings, host);
    if (grant.needs_reserved != 0) return grant;
  } else if (container.door == Door::shim) {
    grant.takes_all = lower_case(selector) == "all";
  } else {
    // A CDI name leaves no trace in the spec.
    grant.takes_all = grant.gpus.size() + kept_back(settings.pools, inventory.gpus).size() >= inventory.gpus.size();
  }

  const bool computes = !grant.gpus.empty();
  computes ? add_compute_nodes(grant, container, host) : keep_render_nodes(grant, container, host);
  grant.notes = ignored_requests(container, settings.accept_variables, computes);
  // Nodes in the spec outrank a selector, which may be no more than the image's AMD_VISIBLE_DEVICES=all.
  if (holds_already && !selector.empty() && container.door != Door::shim) {
    grant.notes.push_back(
        fmt::format("the selector {} is ignored: the GPUs that the engine has added outrank it", quote(selector)));
  } else if (computes) {
    note_what_is_kept_back(grant, selector, settings, inventory);
  }
  if (computes || asks_for_rocm(container, settings.accept_variables)) {
    grant.options = read_options(container, settings);
    return grant;
  }
  if (grant.listed.empty() && grant.notes.empty()) return std::nullopt;
  grant.options = read_group_option(container, settings);
  return grant;
}

}  // namespace rocport::core
