#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "node/daemon/flags.hpp"
#include "plugin/daemon.hpp"

namespace rocport::plugin {
namespace {

struct PluginFlags {
  PluginOptions options;
  std::string naming = "single";
  std::string handover = "cdi";
  std::string kubelet_root;
  std::string memory_unit = "GiB";
  std::int64_t pulse = options.pulse.count();
  std::vector<std::string> ignored_values;
  bool ignored_switch = false;
};

PluginOptions options_from(const PluginFlags& flags) {
  if (flags.memory_unit != "GiB") {
    throw UsageError(fmt::format(
        "--memory-unit {} cannot work: each unit is a device id, and a large GPU's would pass the kubelet's limit of "
        "4 MiB for the list; use GiB",
        quote(flags.memory_unit)));
  }
  PluginOptions options = flags.options;
  if (!flags.kubelet_root.empty()) options.kubelet_roots = {flags.kubelet_root};
  for (const std::string& path : {options.hook_path.empty() ? "/" : options.hook_path, options.cdi_spec,
                                  options.plugin_folder, options.kubelet_roots.front()}) {
    node::require_absolute(path);
  }
  options.naming = flags.naming == "mixed" ? Naming::mixed : Naming::single;
  options.handover = flags.handover == "cdi" ? Handover::cdi : Handover::device_specs;
  // For AMD's plugin 0 is the default, and turns health checks off. Ours cost too little for that.
  if (flags.pulse != 0) options.pulse = std::chrono::seconds(flags.pulse);
  return options;
}

// The manifests of AMD's plugin pass the flags of Go's glog; gpushare's pass a unit.
void accept_inherited_flags(CLI::App& command, PluginFlags& flags) {
  command.add_flag("--logtostderr,--alsologtostderr", flags.ignored_switch)->group("");
  command
      .add_option("--v,--vmodule,--stderrthreshold,--log_dir,--log_link,--log_backtrace_at,--logbuflevel",
                  flags.ignored_values)
      ->group("");
  command.add_option("--memory-unit", flags.memory_unit)->group("");
}

void define_plugin(CLI::App& command) {
  static PluginFlags flags;
  command
      .add_option("--resource_naming_strategy", flags.naming,
                  "Offer every GPU as amd.com/gpu, or split ones by their mode, as amd.com/cpx_nps4")
      ->capture_default_str()
      ->check(CLI::IsMember({"single", "mixed"}));
  command
      .add_option("--handover", flags.handover,
                  "Answer with CDI names, or with device nodes for an engine that has no CDI")
      ->capture_default_str()
      ->check(CLI::IsMember({"cdi", "device-specs"}));
  command.add_option("--pulse", flags.pulse, "Seconds between health checks; 0 is the default")
      ->capture_default_str()
      ->check(CLI::Range(0, 86400));
  command.add_flag("--allow-occupied", flags.options.allow_occupied,
                   "Hand out a whole GPU even while another process holds memory on it");
  command.add_option("--cdi-spec", flags.options.cdi_spec, "The CDI spec to write")->capture_default_str();
  command.add_option("--hook-path", flags.options.hook_path,
                     "Where the engine finds rocport-hook; it outranks the setting hook_path");
  command.add_option("--plugin-dir", flags.options.plugin_folder, "The folder of the kubelet's kubelet.sock")
      ->capture_default_str();
  node::add_kubelet_flag(command, flags.kubelet_root);
  accept_inherited_flags(command, flags);
  command.callback([] { run_plugin(options_from(flags)); });
}

}  // namespace
}  // namespace rocport::plugin

int main(int argc, char** argv) {
  return rocport::run_program({"rocport-plugin", "Offers this node's AMD GPUs to the kubelet.", true}, argc, argv,
                              rocport::plugin::define_plugin);
}
