#include "cli/doctor/host_report.hpp"

#include <fmt/core.h>

#include <algorithm>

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
                                                                   : version >= Version{2} || view.config_version >= 3;
  return knows_cdi() && view.cdi.value_or(by_default);
}

bool Installation::runs_hook() const {
  return std::ranges::any_of(view.hooks, &runtime_config::HookFile::loaded);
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

Version version_of(const std::string& program) {
  const std::string output = run_subprocess({program, "--version"}, std::chrono::seconds(30)).output;
  for (std::string_view word : split(split(output, '\n').front(), ' ')) {
    if (word.starts_with('v')) word.remove_prefix(1);
    if (Version version = leading_version(word); version.size() > 1) return version;
  }
  return {};
}

}  // namespace rocport::cli
