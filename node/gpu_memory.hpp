#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/host/inventory.hpp"

namespace rocport::node {

// KFD says nothing of a GPU that it has lost. So what each one was is kept under /run/rocport-node, and a program that
// starts later still knows what is missing.
class GpuMemory {
 public:
  explicit GpuMemory(const HostPaths& paths) : path_(paths.node_records() + "/gpus.json") {}

  // Notes the GPUs of `inventory`, which needs Detail::full. Returns, as last seen, those that are gone and have kept
  // their places in its numbering.
  std::vector<Gpu> find_lost(const Inventory& inventory);

 private:
  std::string path_;
  std::vector<Gpu> known_;
  std::optional<std::string> recorded_;
};

}  // namespace rocport::node
