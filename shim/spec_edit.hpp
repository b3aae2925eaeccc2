#pragma once

#include "core/grant/edits.hpp"
#include "core/sys/json_fwd.hpp"

namespace rocport::shim {

// Takes out what apply_edits() added when the bundle was last used, so that its present request decides. Returns
// whether there was any.
bool take_out_earlier_grant(Json& spec);

// Returns whether the spec changed. The hook's entry records what was added.
bool apply_edits(Json& spec, const ContainerEdits& edits);

}  // namespace rocport::shim
