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
  // The same files' tables of version 3, if they say version 2 and one has such a table, as on AKS. containerd 1
  // ignores these; containerd 2 takes from the older table only the keys that they lack.
  std::vector<CriLayer> newer_layers;
  // "k3s", "rke2", "k0s" or "microk8s" if that writes containerd's file anew at each start.
  std::string generator;
  // Then the template or drop-in that it takes our keys from. None for MicroK8s, whose template serves as the root.
  std::string generator_input;

  // The CRI table as containerd 2 sees it.
  Json effective_cri() const;
};

Json merged_tables(const std::vector<CriLayer>& layers);
const Json& runtimes_in(const Json& cri);

std::string microk8s_template(const HostPaths& paths);

// The template in place of the file that MicroK8s makes from it; any other file is its own.
std::string editable_root(const std::string& config);

// `config` may also be the template that the root is made from.
ContainerdFiles read_containerd_files(const std::string& config);

// By the file's heading or its path; "" for a file that people write.
std::string generator_of(const std::string& config);

}  // namespace rocport::runtime_config
