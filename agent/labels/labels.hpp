#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "agent/labels/driver_query.hpp"
#include "core/host/inventory.hpp"
#include "core/host/rocm_trees.hpp"
#include "node/snapshot.hpp"

// The Node's labels. docs/reference/labels.md lists them.
namespace rocport::agent {

using Labels = std::map<std::string, std::string>;

// What only the labels need to know of a card.
struct CardInfo {
  std::string family;
  std::vector<Firmware> firmware;
  bool compute_partitioning = false;
  bool memory_partitioning = false;
};

struct NodeFacts {
  // By PCI address; every GPU of the inventory has one.
  std::map<std::string, CardInfo> cards;
  std::string driver_version;
  std::string driver_source_version;
  std::vector<RocmTree> rocm;
};

// Every key and value is one that Kubernetes accepts. With no GPU there are none. `judged` tells their pools.
Labels node_labels(const std::vector<Gpu>& gpus, const NodeFacts& facts,
                   const std::vector<node::GpuStatus>& judged = {});

// What follows "amd.com/gpu." in the keys that describe the machine, as "vram".
std::vector<std::string_view> label_kinds();

// Whether node_labels() could give this key on some machine. Other keys under amd.com belong to other programs.
bool is_own_label(std::string_view key);

// `text` as a label value of at most `longest` characters. Texts that differ past the cut stay different.
std::string label_value(std::string_view text, std::size_t longest = 63);

// For Node Feature Discovery's features.d.
std::string feature_file_text(const Labels& labels);

}  // namespace rocport::agent
