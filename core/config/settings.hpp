#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/policy.hpp"
#include "core/sys/version.hpp"

namespace rocport::inline core {

// Any other key is refused.
constexpr auto kSettingsKeys =
    std::to_array<std::string_view>({"runtime", "accept_variables", "card_nodes", "allow_memory_policy", "rocm",
                                     "group", "rocm_prefixes", "hook_path", "kubernetes", "pool"});
constexpr auto kPoolKeys = std::to_array<std::string_view>(
    {"gpus", "offer", "share", "exclusive", "reserve_gib", "replicas", "on_overrun", "overrun_grace_seconds"});

struct RocmRequest {
  enum class Kind { automatic, none, required };

  Kind kind = Kind::automatic;
  // Empty for the host's default tree.
  Version version;
};

constexpr std::string_view kRocmChoices = "auto, none, host or a version such as 6.2";

// Nothing for any other text.
std::optional<RocmRequest> parse_rocm_request(std::string_view text);

// Which of rocport-plugin and rocport-dra offers the GPUs. The other stands by.
enum class KubernetesApi { device_plugin, dra };

struct Settings {
  // The runtime that the shim calls: a name or an absolute path. Empty means runc, else crun.
  std::string runtime;
  // Whether AMD_VISIBLE_DEVICES and the other variables count; an image can set them.
  bool accept_variables = true;
  // Also grant /dev/dri/card*, which serves displays.
  bool card_nodes = false;
  // Let the shim allow mbind, get_mempolicy and set_mempolicy in a GPU container's seccomp profile.
  bool allow_memory_policy = true;
  // What rocport.rocm and rocport.group are for a container that does not say.
  RocmRequest rocm;
  std::string group;
  std::vector<std::string> rocm_prefixes;
  // The hook as engines see it, for the CDI spec. Empty means beside the program.
  std::string hook_path;
  KubernetesApi kubernetes = KubernetesApi::device_plugin;
  std::vector<Pool> pools;
};

// An unknown key, a wrong type or a bad selector is an error with line and column.
Settings parse_settings(std::string_view text, std::string_view name);

// A missing file gives the defaults.
Settings read_settings(const std::string& path);

// The `runtime` of a file that parse_settings() refuses, so that containers with no GPU still reach it.
std::string salvage_runtime(std::string_view text);

constexpr std::size_t kLargestSettings = 1 << 20;

}  // namespace rocport::core
