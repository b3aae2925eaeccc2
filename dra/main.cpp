#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "dra/daemon.hpp"
#include "node/daemon/flags.hpp"

namespace rocport::dra {
namespace {

void check_options(const DraOptions& options) {
  node::require_node_name(options.node_name);
  if (options.cdi_spec.empty()) throw UsageError("--cdi-spec is empty");
  for (const std::string& path : {options.hook_path, options.kubelet_root, options.cdi_spec}) {
    if (!path.empty()) node::require_absolute(path);
  }
}

void define_driver(CLI::App& command) {
  static DraOptions options;
  static std::int64_t pulse = options.pulse.count();
  node::add_cluster_flags(command, options.kubeconfig, options.node_name);
  node::add_kubelet_flag(command, options.kubelet_root);
  command.add_option("--cdi-spec", options.cdi_spec, "The CDI spec to write")->capture_default_str();
  command.add_option("--hook-path", options.hook_path,
                     "Where the engine finds rocport-hook; it outranks the setting hook_path");
  command.add_option("--pulse", pulse, "Seconds between health checks")
      ->capture_default_str()
      ->check(CLI::Range(1, 86400));
  command.add_option("--listen", options.listen, "ADDRESS:PORT for /healthz and /livez; \":PORT\" is every address");
  command.callback([] {
    options.pulse = std::chrono::seconds(pulse);
    check_options(options);
    run_driver(options);
  });
}

}  // namespace
}  // namespace rocport::dra

int main(int argc, char** argv) {
  return rocport::run_program(
      {"rocport-dra", "Offers this node's AMD GPUs to Kubernetes as the DRA driver gpu.amd.com."}, argc, argv,
      rocport::dra::define_driver);
}
