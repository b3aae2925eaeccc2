#pragma once

#include "core/grant/container.hpp"
#include "core/grant/spec_signs.hpp"
#include "core/sys/json_fwd.hpp"

// Reading an OCI config.json.
namespace rocport::inline core {

// A field of the wrong type is an error that names it.
Container read_container(const Json& spec, std::string_view name);

// Parses `text` into `spec`, and reads that. Runtimes take texts that rocport could not write back whole. Such a text
// is an error only if it makes a request; otherwise the result is nothing, and the container is left alone.
std::optional<Container> parse_spec(std::string_view text, std::string_view name, Json& spec);

}  // namespace rocport::core
