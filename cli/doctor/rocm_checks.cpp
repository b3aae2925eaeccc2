// The ROCm trees that the host can lend.

#include <fmt/core.h>

#include "cli/doctor/checks.hpp"
#include "core/host/rocm_trees.hpp"
#include "core/sys/files.hpp"

namespace rocport::cli {

void check_rocm(HostReport& host, Diagnosis& diagnosis) {
  const std::vector<RocmTree> trees = find_rocm_trees(host.paths, host.settings().rocm_prefixes);
  host.has_rocm = !trees.empty();
  if (trees.empty()) {
    diagnosis.add_reason(Level::note, "images must bring ROCm: ", why_no_rocm_tree(host.paths));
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
