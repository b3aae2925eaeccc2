#include "core/start/docker_record.hpp"

#include <algorithm>

#include "core/config/selector.hpp"
#include "core/grant/spec_signs.hpp"
#include "core/start/engine_file.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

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

std::vector<std::string_view> selectors_in(const Json& variables) {
  // In the record, the bare name is a variable that the user has unset.
  constexpr std::string_view prefix = "AMD_VISIBLE_DEVICES=";
  std::vector<std::string_view> selectors;
  for (const Json& variable : variables) {
    const std::string_view text = variable.is_string() ? variable.get_ref<const std::string&>() : std::string_view();
    if (text.starts_with(prefix)) selectors.push_back(trim(text.substr(prefix.size())));
  }
  return selectors;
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

std::optional<std::string> selector_added_by_docker(const Json& spec_variables, const Json& recorded_variables) {
  const std::vector<std::string_view> selectors = selectors_in(spec_variables);
  const std::size_t recorded = selectors_in(recorded_variables).size();
  if (selectors.size() <= recorded) return std::nullopt;
  std::vector<std::string> added;
  for (std::size_t at = recorded; at < selectors.size(); ++at) {
    if (lower_case(selectors[at]) == "all") return "all";
    if (!asks_for_nothing(selectors[at])) added.emplace_back(selectors[at]);
  }
  return join(added, ",");
}

void take_docker_request(const Json& spec, Container& container) {
  if (!container.variables.contains("AMD_VISIBLE_DEVICES")) return;
  const Json record = read_docker_record(container, "config.v2.json");
  const Json& config = member(record, "Config");
  if (!config.is_object()) return;
  if (auto selector = selector_added_by_docker(member(member(spec, "process"), "env"), member(config, "Env"))) {
    container.annotations.try_emplace("rocport.gpus", std::move(*selector));
  }
}

EngineNames read_docker_names(const Container& container) {
  const Json record = read_docker_record(container, "config.v2.json");
  std::string_view name = text_member(record, "Name");
  if (name.starts_with('/')) name.remove_prefix(1);
  return {std::string(name), std::string(text_member(member(record, "Config"), "Image"))};
}

}  // namespace rocport::core
