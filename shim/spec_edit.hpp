#pragma once

#include "core/grant/grant.hpp"
#include "core/start/access.hpp"

namespace rocport::shim {

// What the shim adds beside a grant's nodes.
struct ShimEdits {
  std::string hook_path;
  std::string container_id;
  // Allow the three NUMA memory-policy calls, unless a rule of the profile refuses one by name.
  bool allow_memory_policy = true;
  GroupEdits groups;
};

// Takes out what add_grant() added when the bundle was last used, so that its present request decides. Returns whether
// there was any.
bool take_out_earlier_grant(Json& spec);

// Adds what the spec lacks of the grant: nodes, their device rules and the hook's entry. Returns whether it changed.
bool add_grant(Json& spec, const Container& container, const Grant& grant, const ShimEdits& edits);

}  // namespace rocport::shim
