#include "hook/plan/planner.hpp"

#include <linux/magic.h>

#include <algorithm>

#include "core/grant/nodes.hpp"
#include "core/grant/spec.hpp"
#include "core/holdings/card_change.hpp"
#include "core/start/docker_record.hpp"
#include "core/start/engine_names.hpp"
#include "core/start/resolve.hpp"
#include "core/start/unserved.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/nodes/container_dev.hpp"
#include "hook/plan/image_reader.hpp"
#include "hook/plan/rootless.hpp"
#include "hook/rocm/scan_store.hpp"

namespace rocport::hook {
namespace {

std::vector<std::string> describe_gpus(const Grant& grant) {
  std::vector<std::string> lines;
  lines.reserve(grant.gpus.size());
  for (const Gpu& gpu : grant.gpus) {
    lines.push_back(fmt::format("{} ({}{}{}), at {}", gpu.index, gpu.name, gpu.gfx_target.empty() ? "" : ", ",
                                gpu.gfx_target, render_node(gpu.render_minor).path));
  }
  if (!lines.empty()) return lines;
  for (const ListedNode& listed : grant.listed) lines.push_back(listed.node.path);
  return {lines.empty() ? "none" : fmt::format("none booked; the engine has added {}", first_few(lines))};
}

// Two doors on one container run the hook twice.
bool has_host_rocm_already(const Image& image, const Container& container) {
  return std::ranges::any_of(std::array{kSideFolder, kHiddenSideFolder}, [&](const char* path) {
    const Fd side = find_in_root(image.root(), path);
    return side && is_mount_root(side) && is_on_file_system(side, TMPFS_MAGIC) &&
           std::ranges::count(container.mounts, path, &SpecMount::destination) == 0;
  });
}

// Such runtimes call the hook too, with a process that is not the container's or has none of its mounts yet.
void require_served_runtime(const PlannerInput& input) {
  auto command = read_attribute(fmt::format("{}/{}/cmdline", input.paths.proc, input.runtime_pid)).value_or("");
  if (command.ends_with('\0')) command.pop_back();
  if (const std::string_view cause = why_unserved(split(command, '\0')); !cause.empty()) fail("{}", cause);
}

class Planner {
 public:
  Planner(const PlannerInput& input, const Container& container, const Grant& grant, StartPlan& plan)
      : input_(input), container_(container), grant_(grant), plan_(plan) {}

  void plan(const Settings& settings) {
    require_served_runtime(input_);
    if (!input_.process) throw Error(input_.process_trouble);
    const ContainerProcess& process = *input_.process;
    const std::string root =
        container_.root_path.starts_with('/') ? container_.root_path : input_.bundle + "/" + container_.root_path;
    const Image image(process.open_root(root));
    // Read from within the same namespace, the files would map to that namespace's parent.
    if (process.has_own_users()) maps_ = {IdMap(process.read("uid_map")), IdMap(process.read("gid_map"))};
    plan_.owner_of_files = {maps_.uids.outside(0).value_or(maps_.uids.outside(container_.uid).value_or(0)),
                            maps_.gids.outside(0).value_or(maps_.gids.outside(container_.gid).value_or(0))};

    std::optional<ContainerDev> dev;
    plan_.has_dev =
        plan_.try_for_nodes([&] { dev.emplace(image, container_.mounts, container_.mount_label, input_.paths); });
    const std::optional<RocmSearchTerms> terms = search_terms(image, settings);
    ImageFindings findings = read_image(image, container_, grant_, terms, input_.paths);
    for (const TreeScan& scan : findings.fresh_scans) store_scan(input_.paths, scan);
    if (dev && !grant_.needed.empty()) plan_.try_for_nodes([&] { plan_own_nodes(*dev, findings); });
    if (terms) plan_.try_for_rocm([&] { take_rocm(findings); });
    plan_.root_path = root;
  }

 private:
  // Nothing if no ROCm is to be looked for.
  std::optional<RocmSearchTerms> search_terms(const Image& image, const Settings& settings) {
    const ContainerOptions& options = grant_.options;
    if ((grant_.gpus.empty() && !grant_.insists_on_rocm()) || has_host_rocm_already(image, container_)) return {};
    if (options.rocm.kind == RocmRequest::Kind::none) {
      plan_.report.rocm =
          options.rocm_is_own ? "none, as the container asks" : "none, as the host's setting `rocm` has it";
      return {};
    }
    const bool builds = is_build_step(container_) || is_docker_build_step(container_);
    if (builds && (!options.rocm_is_own || options.rocm.kind == RocmRequest::Kind::automatic)) {
      plan_.report.rocm = "none: this is a build step, and what is lent would leave traces in the image";
      return {};
    }
    return RocmSearchTerms{options.rocm, settings.rocm_prefixes, builds};
  }

  void plan_own_nodes(const ContainerDev& dev, const ImageFindings& findings) {
    if (!findings.group_trouble.empty()) throw Error(findings.group_trouble);
    NodePlan nodes = plan_nodes(container_, grant_, findings.groups, maps_);
    plan_.add_notes(nodes.notes);
    if (const auto bytes = dev.shared_memory_bytes(); grant_.gpus.size() > 1 && bytes != 0 && bytes <= 64 * kMiB) {
      plan_.add_notes({fmt::format("/dev/shm has {} MiB, which RCCL and data loaders can run out of; use --shm-size",
                                   bytes / kMiB)});
    }
    if (grant_.rootless) {
      const RootlessAccess access =
          check_rootless_access(container_, grant_, maps_, input_.state.from_crun, input_.paths);
      plan_.add_notes(access.notes);
      // Someone who added the nodes by hand did not ask us, and may have a way of their own.
      if (!access.denial.empty()) plan_.add_trouble(access.denial, !grant_.adopted);
    }
    plan_.edits = std::move(nodes.edits);
    plan_.report.nodes = nodes.owner_text;
  }

  void take_rocm(ImageFindings& findings) {
    if (!findings.rocm_trouble.empty()) throw Error(findings.rocm_trouble);
    plan_.rocm = std::move(findings.rocm);
    plan_.report.rocm = plan_.rocm.summary;
    plan_.add_notes(plan_.rocm.notes);
  }

  const PlannerInput& input_;
  const Container& container_;
  const Grant& grant_;
  StartPlan& plan_;
  IdMaps maps_;
};

}  // namespace

StartPlan plan_start(const PlannerInput& input) {
  const OciState& state = input.state;
  // Static, so that the child's exit frees the tree in one step.
  static Json spec;
  std::optional<Container> container = parse_spec(input.text, input.bundle + "/config.json", spec);
  if (container) take_docker_request(spec, *container);
  if (!container || !concerns_us(*container)) return {};
  // Both shims rewrote the one config.json, so the runtime may have read other nodes than we do.
  if (!container->picked_for.empty() && container->picked_for != state.id) {
    fail("this bundle's any:N was resolved for container {}; start it through the shim, and one start at a time",
         quote(container->picked_for));
  }
  const StartSettings settings = read_start_settings(input.paths);
  ContainerIdentity identity = identity_of(*container, state.id, state.pid, container->door.value_or(Door::hook));
  const std::optional<Grant> grant = resolve_grant(input.paths, settings, *container, identity);
  if (!grant) return {};
  if (grant->adopted) identity.door = Door::adopted;
  // The shim has logged them, if it ran.
  if (!container->door || container->door == Door::cdi) {
    for (const std::string& note : grant->notes) log_note(state.id, note);
  }
  if (grant->hands_off) return {};

  StartPlan plan{.container_id = state.id,
                 .mounts = container->mounts,
                 .mount_label = container->mount_label,
                 .rootless = grant->rootless,
                 .insists_on_nodes = grant->insists_on_nodes(),
                 .insists_on_rocm = grant->insists_on_rocm(),
                 .report = {.gpus = describe_gpus(*grant), .notes = grant->notes}};
  plan.try_for_all([&] { Planner(input, *container, *grant, plan).plan(settings.settings); });
  if (grant->rootless || grant->gpus.empty()) return plan;
  identity.names = read_engine_names(*container, state.id, input.bundle);
  identity.owner = owner_text(*container, settings.settings.accept_variables);
  book_gpus(input.paths, settings.settings, identity, grant->gpus);
  // A change that has begun since the grant was decided may have missed the booking.
  refuse_changing_cards(input.paths, grant->gpus);
  return plan;
}

}  // namespace rocport::hook
