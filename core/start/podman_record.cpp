#include "core/start/podman_record.hpp"

#include <cstring>

#include "core/start/engine_file.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"

namespace rocport::inline core {
namespace {

// About 9,000 containers.
constexpr std::size_t kLargestPodmanList = 4 * kMiB;

// The list has every container of the host, so only one entry is parsed. No string can hold the bare quotes of the
// text that an entry starts with.
std::string_view podman_entry(std::string_view list, std::string_view id) {
  const std::string start = fmt::format(R"({{"id":"{}")", id);
  const void* const found = memmem(list.data(), list.size(), start.data(), start.size());
  if (found == nullptr) return {};
  list.remove_prefix(static_cast<const char*>(found) - list.data());
  const std::size_t next = list.find(R"(,{"id":")");
  return list.substr(0, next == std::string_view::npos ? list.rfind(']') : next);
}

// The metadata is JSON in a string. It has a name too, but not the new one after `podman rename`.
EngineNames names_in_podman_entry(std::string_view text) {
  EngineNames names;
  try {
    const Json entry = parse_json(text, "");
    const Json& known = member(entry, "names");
    if (known.is_array() && !known.empty() && known.front().is_string()) names.name = known.front();
    names.image = text_member(parse_json(text_member(entry, "metadata"), ""), "image-name");
    return names;
  } catch (const Error&) {
    return names;
  }
}

}  // namespace

// The bundle is STORAGE/DRIVER-containers/ID/userdata. Containers run with --rm may be in the second list.
EngineNames read_podman_names(std::string_view id, const std::string& bundle) {
  if (!bundle.ends_with(fmt::format("-containers/{}/userdata", id))) return {};
  for (const char* name : {"/containers.json", "/volatile-containers.json"}) {
    const std::string list = read_engine_file(parent_of(parent_of(bundle)) + name, kLargestPodmanList);
    if (const std::string_view entry = podman_entry(list, id); !entry.empty()) return names_in_podman_entry(entry);
  }
  return {};
}

}  // namespace rocport::core
