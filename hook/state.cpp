#include "hook/state.hpp"

#include "core/sys/error.hpp"
#include "core/sys/json.hpp"

namespace rocport::hook {
namespace {

Json read_state(std::string_view text) {
  try {
    return parse_json(text, "the OCI state on standard input");
  } catch (const Error&) {
    // It repeats the container's annotations, whatever bytes they hold.
    std::optional<Json> loose = parse_json_loosely(text);
    if (!loose) throw;
    return std::move(*loose);
  }
}

}  // namespace

OciState parse_state(std::string_view text) {
  const Json json = read_state(text);
  OciState state{.id = std::string(text_member(json, "id")),
                 .bundle = std::string(text_member(json, "bundle")),
                 .from_crun = !member(json, "root").is_null()};
  state.pid = std::max(whole_number<pid_t>(member(json, "pid")).value_or(0), 0);
  if (!state.bundle.starts_with('/') || state.bundle.find('\0') != std::string::npos) {
    fail("the OCI state names no absolute bundle; rocport-hook is for a container runtime to call");
  }
  return state;
}

}  // namespace rocport::hook
