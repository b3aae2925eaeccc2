#pragma once

#include <rapidcheck.h>

#include "tests/unit/testing.hpp"

namespace rocport {

// Runs a RapidCheck property from a fixed seed, so that a failure repeats. RC_PARAMS=seed=N tries others.
template <typename Property>
void check_property(const std::string& description, Property&& property) {
  setenv("RC_PARAMS", "seed=20260101 max_success=300", 0);
  const bool holds = rc::check(description, std::forward<Property>(property));
  CHECK(holds);
}

}  // namespace rocport
