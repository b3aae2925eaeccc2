#include "agent/labels/labels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

constexpr std::string_view kLabelDomain = "amd.com/";
constexpr std::string_view kBeta = "beta.";
constexpr std::size_t kLongestName = 63;

using Counts = std::map<std::string, unsigned>;

// A label that describes each device. An empty value means that it is not known.
struct CountedKind {
  std::string_view name;
  std::string (*value)(const Gpu&, const CardInfo&);
};

std::string rounded_gib(const Gpu& gpu, const CardInfo& /*card*/) {
  return gpu.vram_bytes ? fmt::format("{}G", ((*gpu.vram_bytes >> 29) + 1) / 2) : "";
}

constexpr std::array<CountedKind, 7> kCountedKinds = {{
    {"device-id", [](const Gpu& gpu, const CardInfo&) { return fmt::format("{:04x}", gpu.device_id); }},
    {"product-name", [](const Gpu& gpu, const CardInfo&) { return gpu.card->model; }},
    {"vram", rounded_gib},
    {"simd-count", [](const Gpu& gpu, const CardInfo&) { return std::to_string(gpu.simd_count); }},
    {"cu-count", [](const Gpu& gpu, const CardInfo&) { return gpu.cu_count ? std::to_string(*gpu.cu_count) : ""; }},
    {"family", [](const Gpu&, const CardInfo& card) { return card.family; }},
    {"gfx-target", [](const Gpu& gpu, const CardInfo&) { return gpu.gfx_target; }},
}};

constexpr std::array<std::string_view, 7> kOtherKinds = {"driver-version",
                                                         "driver-src-version",
                                                         "compute-memory-partition",
                                                         "compute-partitioning-supported",
                                                         "memory-partitioning-supported",
                                                         "rocm-version",
                                                         "firmware"};

constexpr std::string_view kSharingKind = "sharing";
constexpr std::string_view kReplicasKind = "replicas";

bool is_alphanumeric(char letter) {
  return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z');
}

// FNV-1a, as std::hash may change with the library and labels must not.
std::uint32_t stable_hash(std::string_view text) {
  std::uint32_t hash = 2166136261;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 16777619;
  return hash;
}

std::string key_of(std::string_view kind) {
  return fmt::format("{}gpu.{}", kLabelDomain, kind);
}

std::string key_of(std::string_view kind, std::string_view value) {
  const std::string stem = key_of(kind) + ".";
  return stem + label_value(value, kLongestName - (stem.size() - kLabelDomain.size()));
}

void add_counts(Labels& labels, std::string_view kind, const Counts& counts) {
  const std::string beta(kBeta);
  for (const auto& [value, count] : counts) {
    if (value.empty()) continue;
    labels[beta + key_of(kind, value)] = std::to_string(count);
    if (counts.size() == 1) {
      labels[key_of(kind)] = labels[beta + key_of(kind)] = label_value(value);
    } else {
      labels[key_of(kind, value)] = std::to_string(count);
    }
  }
}

void add_counted(Labels& labels, const CountedKind& kind, const std::vector<Gpu>& gpus, const NodeFacts& facts) {
  Counts counts;
  for (const Gpu& gpu : gpus) ++counts[label_value(kind.value(gpu, facts.cards.at(gpu.pci_address)), SIZE_MAX)];
  add_counts(labels, kind.name, counts);
}

// A node that shares no GPU has none of these.
void add_sharing(Labels& labels, const std::vector<node::GpuStatus>& gpus) {
  Counts sharing;
  Counts replicas;
  for (const node::GpuStatus& gpu : gpus) {
    if (!gpu.is_present()) continue;
    ++sharing[std::string(node::sharing_name(gpu.policy.sharing))];
    ++replicas[gpu.is_sliced() ? std::to_string(gpu.policy.replicas) : ""];
  }
  if (!sharing.contains("time") && !sharing.contains("memory")) return;
  add_counts(labels, kSharingKind, sharing);
  add_counts(labels, kReplicasKind, replicas);
}

void add_firmware(Labels& labels, const std::vector<Gpu>& gpus, const NodeFacts& facts) {
  Counts counts;
  for (const Gpu& gpu : gpus) {
    for (const Firmware& firmware : facts.cards.at(gpu.pci_address).firmware) {
      ++counts[fmt::format("{}.fw.{}", firmware.block, firmware.version)];
      ++counts[fmt::format("{}.feat.{}", firmware.block, firmware.feature)];
    }
  }
  for (const auto& [name, count] : counts) {
    labels[std::string(kBeta) + key_of("firmware", name)] = std::to_string(count);
  }
}

void add_partitioning(Labels& labels, const std::vector<Gpu>& gpus, const NodeFacts& facts) {
  std::set<std::string> modes;
  for (const Gpu& gpu : gpus) modes.insert(label_value(gpu.card->mode()));
  if (modes.size() == 1 && !modes.begin()->empty()) labels[key_of("compute-memory-partition")] = *modes.begin();
  const auto any_card = [&](bool CardInfo::*supported) {
    return std::ranges::any_of(facts.cards, [&](auto& card) { return card.second.*supported; }) ? "true" : "false";
  };
  labels[key_of("compute-partitioning-supported")] = any_card(&CardInfo::compute_partitioning);
  labels[key_of("memory-partitioning-supported")] = any_card(&CardInfo::memory_partitioning);
}

void add_rocm(Labels& labels, const std::vector<RocmTree>& trees) {
  for (const RocmTree& tree : trees) {
    if (tree.version.empty()) continue;
    if (tree.is_default) labels[key_of("rocm-version")] = label_value(version_text(tree.version));
    // One for each spelling that a pod's request can use: 6, 6.2 and 6.2.1.
    Version prefix;
    for (const unsigned number : tree.version) {
      prefix.push_back(number);
      labels[key_of("rocm-version", version_text(prefix))] = "true";
    }
  }
}

}  // namespace

Labels node_labels(const std::vector<Gpu>& gpus, const NodeFacts& facts, const std::vector<node::GpuStatus>& judged) {
  Labels labels;
  if (gpus.empty()) return labels;
  for (const CountedKind& kind : kCountedKinds) add_counted(labels, kind, gpus, facts);
  add_sharing(labels, judged);
  add_firmware(labels, gpus, facts);
  add_partitioning(labels, gpus, facts);
  add_rocm(labels, facts.rocm);
  labels[key_of("driver-version")] = label_value(facts.driver_version);
  labels[key_of("driver-src-version")] = label_value(facts.driver_source_version);
  return labels;
}

std::vector<std::string_view> label_kinds() {
  std::vector<std::string_view> kinds(kOtherKinds.begin(), kOtherKinds.end());
  for (const CountedKind& kind : kCountedKinds) kinds.push_back(kind.name);
  return kinds;
}

bool is_own_label(std::string_view key) {
  if (key.starts_with(kBeta)) key.remove_prefix(kBeta.size());
  const std::string stem = key_of("");
  if (!key.starts_with(stem)) return false;
  key.remove_prefix(stem.size());
  const std::string_view kind = take_field(key, '.');
  return kind == kSharingKind || kind == kReplicasKind || std::ranges::count(label_kinds(), kind) != 0;
}

std::string label_value(std::string_view text, std::size_t longest) {
  std::string value;
  for (const char letter : text) {
    if (letter == '(' || letter == ')') continue;
    if (is_alphanumeric(letter)) {
      value += letter;
    } else if (!value.empty()) {
      value += letter == '-' || letter == '.' ? letter : '_';
    }
  }
  while (!value.empty() && !is_alphanumeric(value.back())) value.pop_back();
  if (value.size() <= longest) return value;
  const std::string mark = fmt::format("-{:08x}", stable_hash(value));
  return value.substr(0, longest - mark.size()) + mark;
}

std::string feature_file_text(const Labels& labels) {
  std::string text;
  for (const auto& [key, value] : labels) text += fmt::format("{}={}\n", key, value);
  return text;
}

}  // namespace rocport::agent
