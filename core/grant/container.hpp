#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/grant/edits.hpp"
#include "core/grant/id_map.hpp"
#include "core/grant/spec_mounts.hpp"

namespace rocport::inline core {

struct ListedNode {
  DeviceNode node;
  std::optional<gid_t> gid;
};

struct DeviceRule {
  bool allow = false;
  // 'a' for every type.
  char type = 'a';
  // Unset for every number.
  std::optional<unsigned> major;
  std::optional<unsigned> minor;
  bool read_write = false;
};

// As an engine tells them: any text, and empty where it does not.
struct EngineNames {
  std::string name;
  std::string image;

  bool operator==(const EngineNames&) const = default;
};

// What rocport needs to know of an OCI config.json.
struct Container {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> additional_gids;
  // Its program starts with CAP_DAC_OVERRIDE.
  bool overrides_modes = false;
  IdMaps id_maps;
  // The first few of the program's arguments, its own name first.
  std::vector<std::string> arguments;
  std::string working_folder;
  // Only those that rocport reads.
  std::map<std::string, std::string, std::less<>> variables;
  std::map<std::string, std::string, std::less<>> annotations;
  // The character devices of linux.devices.
  std::vector<ListedNode> nodes;
  std::vector<DeviceRule> rules;
  std::vector<SpecMount> mounts;
  std::string hostname;
  std::string cgroups_path;
  std::string root_path;
  bool read_only_root = false;
  std::string mount_label;
  // What our hook entries record. Nothing if no door has put one into the spec: hooks.d's records none.
  std::optional<Door> door;
  // The id of the container for which the shim resolved "any:N" into this spec.
  std::string picked_for;

  // Empty if it is not set.
  std::string_view variable(std::string_view name) const;
  std::string_view annotation(std::string_view name) const;

  // The shim or a CDI spec has put a request's nodes into the spec.
  bool is_served() const { return door == Door::shim || door == Door::cdi; }
};

// Its device rules allow every device.
bool is_privileged(const Container& container);

// A rule allows exactly this node, and no later one takes that back.
bool has_exact_rule(const Container& container, const DeviceNode& node);

// A step of Buildah, which is Podman's builder, or of BuildKit. Docker's legacy builder looks like `docker run` here.
bool is_build_step(const Container& container);

// As runc's rule for ids. It keeps them out of trouble in paths and logs.
void require_valid_id(std::string_view id);

}  // namespace rocport::core
