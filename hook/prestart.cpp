#include "hook/prestart.hpp"

#include <unistd.h>

#include <algorithm>

#include "core/grant/spec_signs.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/child.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "hook/cgroup/device_cgroup.hpp"
#include "hook/confine.hpp"
#include "hook/fields.hpp"
#include "hook/nodes/container_dev.hpp"
#include "hook/plan/planner.hpp"
#include "hook/rocm/mount.hpp"
#include "hook/start_plan.hpp"

namespace rocport::hook {
namespace {

// In a user namespace crun says that the bundle is "/". Its container then still stands in the bundle.
std::string find_bundle(const HostPaths& paths, const OciState& state) {
  if (state.bundle != "/" || !state.from_crun) return state.bundle;
  const auto folder = read_link(fmt::format("{}/{}/cwd", paths.proc, state.pid));
  if (!folder) fail_errno("cannot find the bundle of process {}", state.pid);
  return *folder;
}

StartPlan plan_in_child(const PlannerInput& input) {
  ChildResult result = run_in_child(std::nullopt, [&](const Progress& /*progress*/) {
    enter_phase(Phase::planner);
    StartPlan plan = plan_start(input);
    return ChildAnswer{encode_fields(plan), std::move(plan.rocm.loader_cache)};
  });
  auto plan = decode_fields<StartPlan>(result.answer.value().text);
  plan.rocm.loader_cache = std::move(result.answer->attachment);
  return plan;
}

// Applies a plan. All that needs the host's side comes first; all that changes the container, last.
class ContainerSetup {
 public:
  ContainerSetup(const HostPaths& paths, const ContainerProcess& process, StartPlan& plan)
      : paths_(paths), process_(process), plan_(plan), image_(process.open_root(plan.root_path)) {}

  void apply() {
    if (!plan_.edits.rules.empty()) allow_devices(paths_, process_, plan_.container_id, plan_.edits.rules);
    enter_phase(Phase::without_device_rules);
    const bool has_nodes = plan_.has_dev && plan_.try_for_nodes([&] { take_hold_of_nodes(); });
    std::optional<RocmMount> rocm;
    if (!plan_.rocm.tree.empty()) {
      plan_.try_for_rocm([&] { rocm.emplace(std::move(plan_.rocm), plan_.mount_label, image_); });
    }

    process_.enter_mount_namespace();
    if (process_.has_own_users()) create_files_as(plan_.owner_of_files.uid, plan_.owner_of_files.gid);
    enter_phase(Phase::inside_container);
    if (rocm) stop_outward_propagation(image_.root());
    if (!has_nodes || !plan_.try_for_nodes([&] { install_nodes(*dev_); })) plan_.report.nodes.clear();
    if (rocm) plan_.try_for_rocm([&] { lend(*rocm); });
    write_report();
  }

 private:
  void take_hold_of_nodes() {
    dev_.emplace(image_, plan_.mounts, plan_.mount_label, paths_);
    if (!plan_.rootless) return;
    for (const OwnedNode& planned : plan_.edits.nodes) {
      binds_.push_back(DetachedMount::copy_of(open_file(host_path_of(planned.node, paths_), O_PATH)));
    }
  }

  void install_nodes(const ContainerDev& dev) {
    const std::vector<OwnedNode>& nodes = plan_.edits.nodes;
    if (plan_.rootless) {
      for (std::size_t at = 0; at < nodes.size(); ++at) dev.mount_node(nodes[at].node, binds_[at]);
    } else {
      for (const std::string& text : dev.install(nodes, process_.has_own_users())) {
        plan_.add_trouble(text, plan_.insists_on_nodes);
      }
    }
    for (const NodeLink& link : plan_.edits.links) dev.link(link);
  }

  void lend(RocmMount& rocm) {
    plan_.add_notes(rocm.prepare(dev_ ? &*dev_ : nullptr));
    rocm.attach();
    plan_.report.rocm += " at " + rocm.place();
  }

  // Of two doors' runs, the first has the most to tell.
  void write_report() {
    std::string text = report_text(plan_.report);
    try {
      const Fd folder = dev_ ? dev_->own_folder(parent_of(kReportPath)) : Fd();
      enter_phase(Phase::report);
      if (!folder) fail("it has no /dev of its own");
      write_atomically(folder, base_name(kReportPath), text,
                       {.keep_attributes = false, .durable = false, .replace = false});
    } catch (const Error& error) {
      std::ranges::replace(text, '\n', ' ');
      log_note(plan_.container_id, fmt::format("it gets no report, since {}. {}", error.what(), trim(text)));
    }
  }

  const HostPaths& paths_;
  const ContainerProcess& process_;
  StartPlan& plan_;
  Image image_;
  std::optional<ContainerDev> dev_;
  // For a rootless container, the host's node for each of the plan's.
  std::vector<DetachedMount> binds_;
};

}  // namespace

void run_prestart(const HostPaths& paths, const OciState& state, RuntimeOutput& runtime) {
  PlannerInput input{paths, state, getppid(), find_bundle(paths, state)};
  input.text = read_file(input.bundle + "/config.json", kLargestSpec);
  if (!needs_parsing(input.text)) return;
  try {
    input.process.emplace(paths, state.pid);
  } catch (const Error& error) {
    input.process_trouble = error.what();
  }
  StartPlan plan = plan_in_child(input);
  if (plan.root_path.empty()) return;
  runtime.open();
  plan.try_for_all([&] { ContainerSetup(paths, input.process.value(), plan).apply(); });
}

}  // namespace rocport::hook
