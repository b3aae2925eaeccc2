#include "hook/prestart.hpp"

#include <algorithm>

#include "core/grant/spec.hpp"
#include "core/start/resolve.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/cgroup/device_cgroup.hpp"
#include "hook/confine.hpp"
#include "hook/nodes/container_dev.hpp"
#include "hook/report.hpp"
#include "hook/rocm/choice.hpp"
#include "hook/rocm/mount.hpp"
#include "hook/rootless.hpp"

namespace rocport::hook {
namespace {

// In a user namespace crun says that the bundle is "/". Its container then still stands in the bundle.
std::string find_bundle(const HostPaths& paths, const OciState& state) {
  if (state.bundle != "/" || !state.from_crun) return state.bundle;
  const auto folder = read_link(fmt::format("{}/{}/cwd", paths.proc, state.pid));
  if (!folder) fail_errno("cannot find the bundle of process {}", state.pid);
  return *folder;
}

// The runtime has not pivoted yet: the process's own root is still the host's, and the image lies below it.
Image open_image(const ContainerProcess& process, const Container& container, const std::string& bundle) {
  if (process.shares_namespace("mnt")) {
    fail("process {} has no mount namespace of its own; the hook belongs at prestart or createRuntime", process.pid());
  }
  const std::string path =
      container.root_path.starts_with('/') ? container.root_path : bundle + "/" + container.root_path;
  const Fd host_root = process.folder("root");
  Fd root = find_in_root(host_root, path);
  if (!root) fail_errno("cannot open the container's root {}", quote(path));
  if (same_file(status_of(root), status_of(host_root)) || !is_mount_root(root)) {
    fail("{} is not a container's root; the hook belongs at prestart or createRuntime", quote(path));
  }
  return Image(std::move(root));
}

// What is no file, such as /dev/null mounted there, holds no groups. That is an error only if the container names one.
std::string read_groups(const Image& image, const ContainerOptions& options) {
  const Fd found = image.find("/etc/group");
  const bool names_one =
      options.group_is_own && !parse_number(options.group) && lower_case(options.group) != "everyone";
  if (!found || (!names_one && !S_ISREG(status_of(found).st_mode))) return "";
  return read_image_file(found, "/etc/group").value_or("");
}

// One container's start. All that needs the host's side comes first; all that changes the container, last.
class ContainerSetup {
 public:
  ContainerSetup(const HostPaths& paths, const OciState& state, const Container& container, const Grant& grant,
                 const std::string& bundle)
      : paths_(paths),
        state_(state),
        container_(container),
        grant_(grant),
        process_(paths, state.pid),
        image_(open_image(process_, container, bundle)),
        maps_(process_.id_maps()),
        in_user_namespace_(!process_.shares_namespace("user")),
        report_{.notes = grant.notes} {}

  void plan(const Settings& settings) {
    node_step([&] {
      dev_.emplace(image_, container_, paths_);
      plan_own_nodes(*dev_);
    });
    if (grant_.gpus.empty() && !grant_.insists_on_rocm()) return;
    if (has_host_rocm_already(image_, container_)) return;
    rocm_step([&] {
      RocmPlan plan = choose_rocm(grant_.options, container_, image_, paths_, settings);
      report_.rocm = plan.summary;
      add_notes(plan.notes);
      if (!plan.tree.empty()) rocm_.emplace(std::move(plan), container_, image_);
    });
  }

  void carry_out() {
    if (!grant_.rootless && !grant_.requested.empty() && !is_privileged(container_)) {
      allow_devices(paths_, process_, state_.id, grant_.requested);
    }
    enter();
    if (dev_) node_step([&] { install_nodes(*dev_); });
    if (rocm_) rocm_step([&] { add_notes(rocm_->prepare(dev_ ? &*dev_ : nullptr)); });
    if (rocm_) {
      rocm_step([&] {
        rocm_->attach();
        report_.rocm += " at " + rocm_->place();
      });
    }
    write_report();
  }

 private:
  void plan_own_nodes(const ContainerDev& dev) {
    if (grant_.needed.empty()) return;
    NodePlan plan = plan_nodes(container_, grant_, grant_.rootless ? "" : read_groups(image_, grant_.options), maps_);
    add_notes(plan.notes);
    if (const auto bytes = dev.shared_memory_bytes(); grant_.gpus.size() > 1 && bytes != 0 && bytes <= 64 * kMiB) {
      report_.notes.push_back(
          fmt::format("/dev/shm has {} MiB, which RCCL and data loaders can run out of; use --shm-size", bytes / kMiB));
    }
    if (grant_.rootless) {
      const RootlessAccess access = check_rootless_access(container_, grant_, maps_, state_.from_crun, paths_);
      add_notes(access.notes);
      // Someone who added the nodes by hand did not ask us, and may have a way of their own.
      if (!access.denial.empty()) trouble(access.denial, !grant_.adopted);
      for (const OwnedNode& planned : plan.nodes) {
        binds_.push_back(DetachedMount::copy_of(open_file(host_path_of(planned.node, paths_), O_PATH)));
      }
    }
    nodes_ = std::move(plan);
  }

  void install_nodes(const ContainerDev& dev) {
    if (grant_.rootless) {
      for (std::size_t at = 0; at < nodes_.nodes.size(); ++at) dev.mount_node(nodes_.nodes[at].node, binds_[at]);
    } else {
      for (const std::string& text : dev.install(nodes_.nodes, in_user_namespace_)) {
        trouble(text, grant_.insists_on_nodes());
      }
    }
    for (const NodeLink& link : nodes_.links) dev.link(link);
    report_.nodes = nodes_.owner_text;
  }

  void enter() {
    process_.enter_mount_namespace();
    if (rocm_) stop_outward_propagation(image_.root());
    if (!in_user_namespace_) return;
    create_files_as(maps_.uids.outside(0).value_or(maps_.uids.outside(container_.uid).value_or(0)),
                    maps_.gids.outside(0).value_or(maps_.gids.outside(container_.gid).value_or(0)));
  }

  // Of two doors' runs, the first has the most to tell.
  void write_report() {
    std::string text = report_text(grant_, report_);
    try {
      const Fd folder = dev_ ? dev_->own_folder(parent_of(kReportPath)) : Fd();
      if (!folder) fail("it has no /dev of its own");
      write_atomically(folder, base_name(kReportPath), text,
                       {.keep_attributes = false, .durable = false, .replace = false});
    } catch (const Error& error) {
      std::ranges::replace(text, '\n', ' ');
      log_note(state_.id, fmt::format("it gets no report, since {}. {}", error.what(), trim(text)));
    }
  }

  void add_notes(const std::vector<std::string>& notes) {
    report_.notes.insert(report_.notes.end(), notes.begin(), notes.end());
  }

  // What was not asked for does not keep the container from starting.
  void trouble(const std::string& text, bool is_fatal) {
    if (is_fatal) throw Error(text);
    report_.notes.push_back(text);
    log_note(state_.id, text);
  }

  void node_step(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      trouble(error.what(), grant_.insists_on_nodes());
    }
  }

  void rocm_step(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (grant_.insists_on_rocm()) throw;
      rocm_.reset();
      report_.rocm = fmt::format("none: {}", error.what());
      log_note(state_.id, fmt::format("starting with the devices alone: {}", error.what()));
    }
  }

  const HostPaths& paths_;
  const OciState& state_;
  const Container& container_;
  const Grant& grant_;
  ContainerProcess process_;
  Image image_;
  IdMaps maps_;
  bool in_user_namespace_;
  Report report_;
  std::optional<ContainerDev> dev_;
  NodePlan nodes_;
  // For a rootless container, the host's node for each of nodes_.
  std::vector<DetachedMount> binds_;
  std::optional<RocmMount> rocm_;
};

void serve(const HostPaths& paths, const OciState& state, const Container& container, const std::string& bundle) {
  // Both shims rewrote the one config.json, so the runtime may have read other nodes than we do.
  if (!container.picked_for.empty() && container.picked_for != state.id) {
    fail("this bundle's any:N was resolved for container {}; start it through the shim, and one start at a time",
         quote(container.picked_for));
  }
  const StartSettings settings = read_start_settings(paths);
  ContainerIdentity identity = identity_of(container, state.id, state.pid, container.door);
  const std::optional<Grant> grant = resolve_grant(paths, settings, container, identity);
  if (!grant) return;
  if (grant->adopted) identity.door = Door::adopted;
  // The shim has logged them, if it ran.
  if (container.door == Door::hook || container.door == Door::cdi) {
    for (const std::string& note : grant->notes) log_note(state.id, note);
  }
  if (grant->hands_off) return;

  std::optional<ContainerSetup> start;
  const auto unless_unasked = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (grant->insists()) throw;
      start.reset();
      log_note(state.id, fmt::format("left as the engine made it: {}", error.what()));
    }
  };
  unless_unasked([&] { start.emplace(paths, state, container, *grant, bundle).plan(settings.settings); });
  if (!grant->rootless) book_gpus(paths, settings.settings, identity, grant->gpus);
  if (start) unless_unasked([&] { start->carry_out(); });
}

}  // namespace

void run_prestart(const HostPaths& paths, const OciState& state) {
  const std::string bundle = find_bundle(paths, state);
  const std::string config = bundle + "/config.json";
  const std::string text = read_file(config, kLargestSpec);
  if (!needs_parsing(text)) return;
  // Never freed, so that our exit does it in one step.
  static Json& spec = *new Json;
  const std::optional<Container> container = parse_spec(text, config, spec);
  if (container && concerns_us(*container)) serve(paths, state, *container, bundle);
}

}  // namespace rocport::hook
