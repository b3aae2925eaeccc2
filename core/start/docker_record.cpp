#include "core/start/docker_record.hpp"

#include <algorithm>

#include "core/grant/spec_signs.hpp"
#include "core/start/engine_file.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::inline core {
namespace {

// The record lies beside the files that Docker mounts, in a folder named after the container. A user's volume can lead
// to another container's record, but not under this container's id, which ends its cgroup path.
Json read_docker_record(const Container& container, const char* name) {
  const std::string id = container.cgroups_path.substr(container.cgroups_path.find_last_of("/:") + 1);
  for (const SpecMount& mount : container.mounts) {
    const std::string folder = parent_of(mount.source);
    if (id.size() != 64 || !folder.ends_with("/containers/" + id)) continue;
    try {
      return parse_json(read_engine_file(folder + "/" + name, kLargestSpec), name);
    } catch (const Error&) {
      break;
    }
  }
  return {};
}

}  // namespace

// The builder turns off both the log and the health check, and names the image by its id.
bool is_docker_build_step(const Container& container) {
  if (text_member(member(read_docker_record(container, "hostconfig.json"), "LogConfig"), "Type") != "none") {
    return false;
  }
  const Json record = read_docker_record(container, "config.v2.json");
  const Json& config = member(record, "Config");
  return text_member(config, "Image").starts_with("sha256:") &&
         member(member(config, "Healthcheck"), "Test") == Json::array({"NONE"});
}

bool docker_names_gpu_nodes(const Container& container) {
  const Json record = read_docker_record(container, "hostconfig.json");
  const Json& devices = member(record, "Devices");
  return std::any_of(devices.begin(), devices.end(), [](const Json& device) {
    const std::string path = clean_path(text_member(device, "PathOnHost"));
    return path == kKfdPath || is_within(path, "/dev/dri");
  });
}

EngineNames read_docker_names(const Container& container) {
  const Json record = read_docker_record(container, "config.v2.json");
  std::string_view name = text_member(record, "Name");
  if (name.starts_with('/')) name.remove_prefix(1);
  return {std::string(name), std::string(text_member(member(record, "Config"), "Image"))};
}

}  // namespace rocport::core
