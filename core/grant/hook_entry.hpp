#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/grant/edits.hpp"
#include "core/sys/json_fwd.hpp"

// The hook's entry in a spec.
namespace rocport::inline core {

// Above the sum of the hook's own waits, so that the runtime's kill, which names no cause, is the last resort.
constexpr unsigned kHookTimeoutSeconds = 60;

std::string_view door_name(Door door);

// The hook's entry, in the fields that OCI and CDI share. Its variable records the door in the spec, and keeps
// the runtime from passing its own environment on.
Json hook_entry(const HookEntry& hook);

// The door that a hook entry records; nothing if the entry is not ours, or records none.
std::optional<Door> door_of_hook_entry(const Json& entry);

// The shim lists in its entry what else it added, as words such as "node=226:128", to take that out of a bundle that is
// used again. "for=ID" names the container that "any:N" was resolved for.
void record_additions(Json& entry, std::string_view words);
// Empty for an entry that has no such list. The views point into `entry`.
std::vector<std::string_view> recorded_additions(const Json& entry);

// CDI cannot add an annotation, so a ResourceClaim's parameters travel in an entry, as "rocport.rocm=host". No image
// can write there, so they count where variables do not.
void record_request(Json& entry, std::string_view annotation, std::string_view value);
// Adds those that `annotations` lacks.
void read_recorded_requests(const Json& entry, std::map<std::string, std::string, std::less<>>& annotations);

}  // namespace rocport::core
