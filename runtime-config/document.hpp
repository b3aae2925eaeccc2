#pragma once

#include <string>
#include <string_view>

#include "core/sys/json_fwd.hpp"

// Configuration files as text. Nothing here touches a file; `name` is for messages.
namespace rocport::runtime_config {

enum class Syntax { json, toml };

// Either syntax as one kind of tree, whose root is an object. Blank text is an empty one; TOML's dates become strings.
Json parse_document(Syntax syntax, std::string_view text, std::string_view name);

// Applies a merge patch (RFC 7386: objects merge, null removes, anything else replaces) and leaves every other byte
// alone. New lines follow the text's own indentation and line ends. It is an Error if the text cannot be parsed, if the
// patch has an object where the text has another value, or if the result does not parse to the patched tree.
std::string patch_document(Syntax syntax, std::string_view text, const Json& patch, std::string_view name);

// Takes out of `present` what turned `original` into `written`, and keeps whatever else has changed since.
// If nothing has, the result is `original` itself.
std::string revert_document(Syntax syntax, std::string_view original, std::string_view written,
                            std::string_view present, std::string_view name);

// Removes the runtime named "rocport", and any choice of it as the default, from any engine's configuration.
std::string without_our_runtime(Syntax syntax, std::string_view text, std::string_view name);

// Equality that ignores the order of keys.
bool same_tree(const Json& one, const Json& other);

}  // namespace rocport::runtime_config
