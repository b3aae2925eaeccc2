#include "core/grant/spec.hpp"

#include <algorithm>
#include <cstring>

#include "core/grant/hook_entry.hpp"
#include "core/grant/request.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::size_t kMostArguments = 32;

// Typed access to members. Absent and null are the same, as they are to the runtimes. Unless it is strict, so is a
// value of the wrong type.
class SpecFields {
 public:
  SpecFields(std::string_view file, bool strict) : file_(file), strict_(strict) {}

  const Json& object(const Json& parent, std::string_view key) const {
    return typed(parent, key, Json::value_t::object);
  }
  const Json& list(const Json& parent, std::string_view key) const { return typed(parent, key, Json::value_t::array); }
  bool flag(const Json& parent, std::string_view key) const {
    return typed(parent, key, Json::value_t::boolean) == true;
  }

  std::string_view text(const Json& parent, std::string_view key) const {
    typed(parent, key, Json::value_t::string);
    const std::string_view value = text_member(parent, key);
    if (value.find('\0') != std::string_view::npos) refuse(key, "free of NUL characters");
    return value;
  }

  std::vector<std::string_view> texts(const Json& parent, std::string_view key) const {
    std::vector<std::string_view> values;
    for (const Json& value : list(parent, key)) {
      if (value.is_string()) {
        values.emplace_back(value.get_ref<const std::string&>());
      } else {
        refuse(key, "a list of strings");
      }
    }
    return values;
  }

  // Device rules write "every number" as -1.
  std::optional<unsigned> number(const Json& value, std::string_view key, bool may_be_negative = false) const {
    if (value.is_null() || (may_be_negative && value.type() == Json::value_t::number_integer)) return std::nullopt;
    if (value.is_number_unsigned() && value.get<std::uint64_t>() < UINT32_MAX) return value.get<unsigned>();
    refuse(key, "an unsigned 32-bit number");
    return std::nullopt;
  }

  void refuse(std::string_view key, std::string_view wanted) const {
    if (strict_) fail("{} is not a valid OCI spec: {} must be {}", printable(file_), quote(key), wanted);
  }

 private:
  const Json& typed(const Json& parent, std::string_view key, Json::value_t type) const {
    static const Json absent;
    const Json& value = member(parent, key);
    if (value.is_null() || value.type() == type) return value;
    refuse(key, fmt::format("a JSON {}", Json(type).type_name()));
    return absent;
  }

  std::string_view file_;
  bool strict_;
};

// Requests, and what leads to the image's programs and libraries.
bool is_read(std::string_view variable) {
  return starts_with_any(variable, {"AMD_", "ROCPORT_", "DOCKER_RESOURCE_AMD",
                                    "PATH=", "LD_LIBRARY_PATH=", "LD_PRELOAD=", "PYTHON", "VIRTUAL_ENV=", "CONDA_",
                                    "MAMBA_ROOT_PREFIX=", "UV_PROJECT_ENVIRONMENT=", "ROCM_", "HIP_PATH=", "HOME="});
}

void read_variables(const std::vector<std::string_view>& variables, Container& container) {
  std::string_view selector_name;
  for (std::string_view value : variables) {
    if (!is_read(value)) continue;
    std::string_view name = take_field(value, '=');
    // Two names for one request. The later wins, since engines put the image's first; but "all" widens no other's.
    if (name == "AMD_VISIBLE_DEVICES" || name == "DOCKER_RESOURCE_AMD_GPU") {
      if (!selector_name.empty() && name != selector_name && lower_case(trim(value)) == "all") continue;
      selector_name = std::exchange(name, "AMD_VISIBLE_DEVICES");
    }
    container.variables[std::string(name)] = value;
  }
}

void read_process(const SpecFields& fields, const Json& process, Container& container) {
  const Json& user = fields.object(process, "user");
  container.uid = fields.number(member(user, "uid"), "uid").value_or(0);
  container.gid = fields.number(member(user, "gid"), "gid").value_or(0);
  for (const Json& gid : fields.list(user, "additionalGids")) {
    container.additional_gids.push_back(fields.number(gid, "additionalGids").value_or(0));
  }
  // These are the sets that outlast an exec.
  const auto kept = fields.texts(fields.object(process, "capabilities"), container.uid == 0 ? "bounding" : "ambient");
  container.overrides_modes = std::ranges::count(kept, "CAP_DAC_OVERRIDE") != 0;
  for (const std::string_view argument : fields.texts(process, "args")) {
    if (container.arguments.size() < kMostArguments) container.arguments.emplace_back(argument);
  }
  container.working_folder = clean_path(fields.text(process, "cwd"));
  read_variables(fields.texts(process, "env"), container);
}

void read_devices(const SpecFields& fields, const Json& platform, Container& container) {
  for (const Json& device : fields.list(platform, "devices")) {
    if (fields.text(device, "type") != "c" && fields.text(device, "type") != "u") continue;
    const auto number = [&](const char* key) { return fields.number(member(device, key), key); };
    container.nodes.push_back(
        {{clean_path(fields.text(device, "path")), number("major").value_or(0), number("minor").value_or(0)},
         number("gid")});
  }
  for (const Json& rule : fields.list(fields.object(platform, "resources"), "devices")) {
    const std::string_view type = fields.text(rule, "type");
    const std::string_view access = fields.text(rule, "access");
    container.rules.push_back({fields.flag(rule, "allow"), type.empty() ? 'a' : type.front(),
                               fields.number(member(rule, "major"), "major", true),
                               fields.number(member(rule, "minor"), "minor", true),
                               contains(access, "r") && contains(access, "w")});
  }
}

IdMap read_id_map(const Json& mappings) {
  std::vector<IdMap::Range> ranges;
  for (const Json& range : mappings) {
    const auto number = [&](const char* key) { return whole_number<std::uint64_t>(member(range, key)).value_or(0); };
    ranges.push_back({number("containerID"), number("hostID"), number("size")});
  }
  return ranges.empty() ? IdMap() : IdMap(std::move(ranges));
}

SpecMount read_mount(const SpecFields& fields, const Json& mount) {
  const std::string_view type = fields.text(mount, "type");
  const bool is_bind = type == "bind" || std::ranges::any_of(fields.texts(mount, "options"), [](auto option) {
                         return option == "bind" || option == "rbind";
                       });
  return {clean_path(fields.text(mount, "destination")), std::string(fields.text(mount, "source")), is_bind,
          type == "tmpfs" && !is_bind};
}

void read_hooks(const Json& entries, Container& container) {
  for (const Json& entry : entries) {
    const std::optional<Door> door = door_of_hook_entry(entry);
    if (door) read_recorded_requests(entry, container.annotations);
    if (!door || container.is_served()) continue;
    container.door = door;
    for (const std::string_view word : recorded_additions(entry)) {
      if (word.starts_with("for=")) container.picked_for = word.substr(4);
    }
  }
}

Container read_fields(const Json& spec, const SpecFields& fields) {
  if (!spec.is_object()) fields.refuse("the whole file", "a JSON object");
  Container container;
  read_process(fields, fields.object(spec, "process"), container);
  const Json& annotations = fields.object(spec, "annotations");
  for (const auto& annotation : annotations.items()) {
    const std::string& key = annotation.key();
    if (!starts_with_any(key,
                         {"rocport", "io.kubernetes.", "run.oci.", "io.container.", "io.podman.", "nerdctl/name"})) {
      continue;
    }
    const auto* value = annotation.value().get_ptr<const std::string*>();
    if (value == nullptr) fields.refuse(key, "a JSON string");
    if (value != nullptr) container.annotations[key] = *value;
  }
  const Json& platform = fields.object(spec, "linux");
  read_devices(fields, platform, container);
  container.id_maps = {read_id_map(fields.list(platform, "uidMappings")),
                       read_id_map(fields.list(platform, "gidMappings"))};
  container.hostname = text_member(spec, "hostname");
  container.cgroups_path = fields.text(platform, "cgroupsPath");
  container.mount_label = fields.text(platform, "mountLabel");
  container.root_path = fields.text(fields.object(spec, "root"), "path");
  container.read_only_root = fields.flag(fields.object(spec, "root"), "readonly");
  for (const Json& mount : fields.list(spec, "mounts")) container.mounts.push_back(read_mount(fields, mount));
  read_hooks(fields.list(fields.object(spec, "hooks"), "createRuntime"), container);
  return container;
}

}  // namespace

Container read_container(const Json& spec, std::string_view name) {
  return read_fields(spec, SpecFields(name, true));
}

std::optional<Container> parse_spec(std::string_view text, std::string_view name, Json& spec) {
  try {
    spec = parse_json(text, name);
    return read_container(spec, name);
  } catch (const Error&) {
    const std::optional<Json> loose = parse_json_loosely(text);
    const bool readable = loose && loose->is_object();
    if (readable ? makes_request(read_fields(*loose, SpecFields(name, false)), true) : may_hide_request(text)) throw;
    return std::nullopt;
  }
}

}  // namespace rocport::core
