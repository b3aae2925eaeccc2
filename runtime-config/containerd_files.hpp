#pragma once

#include <string>
#include <vector>

#include "runtime-config/plan.hpp"

// Which files make up a containerd configuration. They alone decide: a host may have several containerd programs, and
// the one on PATH need not be the one that reads them.
namespace rocport::runtime_config {

// A file's table of the CRI plugin, as a layer.
struct CriLayer : Layer {
  // The table's name under `plugins`.
  std::string plugin;
  bool has_table = false;
};

struct ContainerdFiles {
  int version = 2;
  // The root has no version and no key that depends on one, so it gets the version that every containerd since 1.3
  // reads.
  bool lacks_version = false;
  bool cri_disabled = false;
  // The root, then its imports in containerd's order.
  std::vector<CriLayer> layers;
  // "k3s", "rke2" or "k0s" if that writes the root anew at each start.
  std::string generator;
  // Then the template or drop-in that it takes our keys from.
  std::string generator_input;

  Json merged_cri() const { return merged({layers.begin(), layers.end()}); }
};

// `config` may also be the template that the root is made from.
ContainerdFiles read_containerd_files(const std::string& config);

// By the file's heading or its path; "" for a file that people write.
std::string generator_of(const std::string& config);

}  // namespace rocport::runtime_config
