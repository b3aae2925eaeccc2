#include "cli/doctor/host_report.hpp"

#include <elf.h>
#include <fmt/core.h>

#include <algorithm>

#include "cdi/spec_file.hpp"
#include "core/grant/nodes.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {

std::string Installation::title() const {
  return fmt::format("{} {}", runtime_config::name_of(engine),
                     version.empty() ? "of " + view.config : version_text(version));
}

std::string Installation::configure_command() const {
  return fmt::format("`rocport configure {}{}`", runtime_config::name_of(engine),
                     version.empty() ? " --config " + view.config : "");
}

bool Installation::knows_cdi() const {
  // The first releases that read version 0.5.0, in the order of Engine.
  const std::array<Version, runtime_config::kEngines.size()> first = {{{25}, {1, 7}, {1, 25}, {4, 3}}};
  return version.empty() || version >= first.at(static_cast<std::size_t>(engine));
}

bool Installation::uses_cdi() const {
  const bool by_default = engine == runtime_config::Engine::docker ? version >= Version{28, 2}
                          : version.empty()                        ? view.config_version >= 3
                                                                   : version >= Version{2};
  return knows_cdi() && view.cdi.value_or(by_default);
}

bool Installation::runs_hook() const {
  return std::ranges::any_of(view.hooks, &runtime_config::HookFile::loaded);
}

// Podman's setting starts as /etc/cdi alone until 5.6. Builds go by it from 5.1 on, and containers from 5.5 on.
std::vector<std::string> Installation::cdi_folders() const {
  const bool is_old_podman = engine == runtime_config::Engine::podman && !version.empty() && version < Version{5, 5};
  return is_old_podman ? cdi::standard_cdi_folders() : cdi_folders_of_builds();
}

std::vector<std::string> Installation::cdi_folders_of_builds() const {
  if (!view.cdi_folders.empty()) return view.cdi_folders;
  if (engine == runtime_config::Engine::podman && version >= Version{5, 1} && version < Version{5, 6}) {
    return {"/etc/cdi"};
  }
  return cdi::standard_cdi_folders();
}

bool HostReport::allows_rootless() const {
  return find(runtime_config::Engine::podman) != nullptr || find_system_program("rootlesskit");
}

bool HostReport::finds_spec(const Installation& engine) const {
  const std::string spec = cdi::installed_cdi_spec();
  return engine.uses_cdi() && status_of(spec) && names_folder_of(engine.cdi_folders(), spec);
}

std::string HostReport::shim_options(const Installation& docker) const {
  if (settings().accept_variables) return "`--runtime rocport -e AMD_VISIBLE_DEVICES=all`";
  return fmt::format("`--runtime rocport --annotation rocport.gpus=all`{}",
                     docker.version < Version{24} ? " after an upgrade to Docker 24" : "");
}

const Installation* HostReport::find(runtime_config::Engine engine) const {
  const auto found = std::ranges::find(engines, engine, &Installation::engine);
  return found == engines.end() ? nullptr : &*found;
}

std::vector<DeviceNode> HostReport::nodes() const {
  if (node.inventory.gpus.empty()) return {};
  const std::string numbers = read_file(paths.kfd() + "/dev", kMiB);
  std::string_view rest = trim(numbers);
  const unsigned major = parse_number<unsigned>(take_field(rest, ':')).value_or(0);
  std::vector<DeviceNode> nodes = {{std::string(kKfdPath), major, parse_number<unsigned>(rest).value_or(0)}};
  for (const Gpu& gpu : node.inventory.gpus) nodes.push_back(render_node(gpu.render_minor));
  return nodes;
}

std::string root_of_host(const HostPaths& paths) {
  const auto is_installed = [](runtime_config::Engine engine) {
    return find_system_program(program_of(engine)).has_value();
  };
  const std::string root = paths.proc + "/1/root";
  const auto theirs = status_of(root);
  const auto ours = status_of("/");
  const bool is_apart = theirs && ours && !same_file(*theirs, *ours);
  return is_apart && std::ranges::none_of(runtime_config::kEngines, is_installed) ? root : "";
}

bool finds_kubelet(const HostPaths& paths) {
  const auto exists = [](const std::string& path) { return status_of(path).has_value(); };
  // Whatever its root, a kubelet keeps this folder here. Our plugin's unit has made it too, so it may prove nothing.
  const std::string folder = paths.var_lib + "/kubelet/device-plugins";
  const std::string unit = "/lib/systemd/system/rocport-plugin.service";
  const bool may_be_ours = exists(unit) || exists(paths.usr + unit) || exists(paths.usr + "/local" + unit);
  return find_system_program("kubelet") || exists(may_be_ours ? folder + "/kubelet.sock" : folder) ||
         runtime_config::engine_configs(runtime_config::Engine::containerd, paths).size() > 1;
}

std::string program_of(runtime_config::Engine engine) {
  return std::string(engine == runtime_config::Engine::docker ? "dockerd" : runtime_config::name_of(engine));
}

// The shim has a note with its name in its first page.
Program kind_of_program(const std::string& path) {
  const std::string start = read_attribute(path).value_or("");
  if (!start.starts_with(ELFMAG)) return Program::script;
  return contains(start, "rocport-runtime") ? Program::shim : Program::other;
}

bool names_folder_of(const std::vector<std::string>& folders, const std::string& file) {
  return std::ranges::any_of(folders, [&](const std::string& folder) { return same_path(folder, parent_of(file)); });
}

}  // namespace rocport::cli
