#include "core/sys/command_line.hpp"
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "dra/daemon.hpp"
#include "node/daemon/node_name.hpp"

namespace rocport::dra {
namespace {

void check_options(const DraOptions& options) {
  if (options.node_name.empty()) throw UsageError("--node-name is empty; give the name of this node in the cluster");
  if (options.cdi_spec.empty()) throw UsageError("--cdi-spec is empty");
  for (const std::string& path : {options.hook_path, options.kubelet_root, options.cdi_spec}) {
    if (!path.empty() && !path.starts_with('/')) {
      throw UsageError(fmt::format("{} is not an absolute path", quote(path)));
    }
  }
}

void define_driver(CLI::App& command) {
  static DraOptions options{.node_name = node::default_node_name()};
  static std::int64_t pulse = options.pulse.count();
  command.add_option(
      "--kubeconfig", options.kubeconfig,
      fmt::format("Credentials for the API server; else {}, else the pod's own", node::kDefaultKubeconfig));
  command.add_option("--node-name", options.node_name, "This node's name; else DS_NODE_NAME, else the host's name")
      ->capture_default_str();
  command.add_option("--kubelet-dir", options.kubelet_root,
                     "The kubelet's root folder; else /var/lib/kubelet, or that of k0s or MicroK8s");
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
