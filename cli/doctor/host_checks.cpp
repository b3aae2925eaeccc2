// rocport's own files, the driver and ROCm.
#include <fmt/core.h>

#include <algorithm>

#include "cdi/spec_file.hpp"
#include "cdi/validate.hpp"
#include "cli/doctor/checks.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "node/monitor.hpp"

namespace rocport::cli {
namespace {

// Reasons from the rest of rocport read "cause; remedy".
void add_reason(Diagnosis& diagnosis, Level level, const std::string& subject, std::string_view reason) {
  const std::string_view cause = take_field(reason, ';');
  diagnosis.add(level, fmt::format("{}{}", subject, cause),
                reason.empty() ? "look for amdgpu and kfd in the kernel log" : std::string(trim(reason)));
}

void check_cdi_folders(const std::string& spec, const HostReport& host, Diagnosis& diagnosis) {
  const auto is_home = [&](const std::string& folder) { return same_path(folder, parent_of(spec)); };
  for (const Installation& each : host.engines) {
    const std::vector<std::string>& folders = each.view.cdi_folders;
    if (!each.uses_cdi() || folders.empty() || std::ranges::any_of(folders, is_home)) continue;
    diagnosis.add(Level::warning, fmt::format("{} reads specs only from {}", each.title(), first_few(folders)),
                  fmt::format("add {} to its CDI spec folders", parent_of(spec)));
  }
}

}  // namespace

void check_settings(HostReport& host, Diagnosis& diagnosis) {
  const std::string& path = host.paths.settings;
  try {
    host.valid_settings = read_settings(path);
    diagnosis.ok(status_of(path) ? path + " is valid" : "the defaults apply");
  } catch (const Error& error) {
    diagnosis.add(Level::problem, error.what(), "correct the file: no GPU container starts until then");
  }
}

void check_programs(const HostReport& host, Diagnosis& diagnosis) {
  for (const std::string& program : {host.hook, host.shim}) {
    if (!find_system_program(program)) {
      diagnosis.add(Level::problem, program + " is missing or not executable", "install rocport again");
    }
  }
  const std::string named = host.settings().runtime;
  const auto runtime = find_system_program(!named.empty() ? named : find_system_program("runc") ? "runc" : "crun");
  if (runtime) {
    diagnosis.ok_if_silent(fmt::format("rocport is in {}, and its shim calls {}", parent_of(host.shim), *runtime));
  } else {
    diagnosis.add(
        named.empty() ? Level::warning : Level::problem,
        fmt::format("the shim has no runtime to call: {} is not installed", named.empty() ? "runc or crun" : named),
        fmt::format("install it, or set `runtime` in {} to a runtime's path", host.paths.settings));
  }
}

void check_driver(HostReport& host, Diagnosis& diagnosis) {
  const std::string kernel = read_attribute(host.paths.proc + "/sys/kernel/osrelease").value_or("");
  if (const Version version = leading_version(kernel); !version.empty() && version < Version{5, 10}) {
    diagnosis.add(Level::problem, fmt::format("Linux {} is too old for the hook", kernel), "boot Linux 5.10 or later");
  }
  host.node = node::NodeMonitor(host.paths).look_once(node::NodeMonitor::Checks::health);
  const Inventory& inventory = host.node.inventory;
  const auto passed = std::ranges::count_if(inventory.unavailable, &UnavailableGpu::passed_through);
  if (!inventory.gpus.empty()) {
    diagnosis.ok(fmt::format("amdgpu and KFD offer {} device{} on Linux {}", inventory.gpus.size(),
                             inventory.gpus.size() == 1 ? "" : "s", kernel));
  } else if (passed == 0 || passed < std::ssize(inventory.unavailable)) {
    add_reason(diagnosis, Level::problem, "", why_no_gpus({.has_driver = inventory.has_driver}));
  }
  for (const UnavailableGpu& absent : inventory.unavailable) {
    // One with an index is known to KFD and should work.
    const Level level = absent.passed_through ? Level::note : absent.index ? Level::problem : Level::warning;
    add_reason(diagnosis, level, absent.name + " is not offered: ", absent.reason);
  }
  for (const auto& [address, health] : host.node.cards) {
    if (!health.healthy()) add_reason(diagnosis, Level::problem, address + " is unhealthy: ", health.reason);
  }
  // The file is sound, and does not suit these GPUs.
  if (host.valid_settings && !host.node.settings) fail("{}", host.node.settings_trouble);
}

void check_cdi_spec(const HostReport& host, Diagnosis& diagnosis) {
  const std::vector<std::string> folders = cdi::standard_cdi_folders();
  const std::string spec = cdi::installed_cdi_spec(folders);
  if (!status_of(spec) && host.node.inventory.gpus.empty()) return;
  std::vector<cdi::SpecFault> faults = cdi::validate_cdi_spec(spec, cdi::wanted_cdi_spec(host.paths, spec), folders);
  // The shim and the hook need no spec.
  if (!status_of(spec)) {
    faults.front() = {"there is no spec of rocport's, so pods and `--device amd.com/gpu=0` cannot use it",
                      "run `rocport cdi generate`, and enable rocport-cdi.service to keep it current", false};
  }
  for (const cdi::SpecFault& fault : faults) {
    diagnosis.add(fault.harms_now ? Level::problem : Level::warning, fault.text, fault.remedy);
  }
  check_cdi_folders(spec, host, diagnosis);
  diagnosis.ok_if_silent(spec + " is up to date, and no other file claims its names");
}

void check_rocm(HostReport& host, Diagnosis& diagnosis) {
  const std::vector<RocmTree> trees = find_rocm_trees(host.paths, host.settings().rocm_prefixes);
  host.has_rocm = !trees.empty();
  if (trees.empty()) {
    add_reason(diagnosis, Level::note, "images must bring ROCm: ", why_no_rocm_tree(host.paths));
  }
  for (const RocmTree& tree : trees) {
    const auto has_runtime = [&](const char* folder) {
      return status_of(tree.path + folder + "/libhsa-runtime64.so.1");
    };
    if (has_runtime("/lib") || has_runtime("/lib64")) {
      diagnosis.ok(fmt::format("ROCm {} in {}{}",
                               tree.version.empty() ? "of unknown version" : version_text(tree.version), tree.path,
                               tree.is_default ? " is the default" : ""));
    } else {
      diagnosis.add(Level::warning, tree.path + " has no libhsa-runtime64.so.1, so nothing in it can reach a GPU",
                    "install that release's hsa-rocr package, or remove what is left of the tree");
    }
  }
  std::vector<std::string> prefixes = host.settings().rocm_prefixes;
  if (read_link(host.paths.opt + "/rocm")) prefixes.push_back(host.paths.opt + "/rocm");
  for (const std::string& prefix : prefixes) {
    if (!status_of(prefix)) {
      diagnosis.add(Level::warning, prefix + " leads nowhere", "point it at a ROCm tree, or remove it");
    }
  }
}

}  // namespace rocport::cli
