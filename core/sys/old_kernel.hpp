#pragma once

#include "core/sys/error.hpp"

namespace rocport::inline core {

[[noreturn]] inline void fail_on_old_kernel(const char* lacking) {
  fail("this kernel lacks {}; rocport needs Linux 5.10 or later", lacking);
}

}  // namespace rocport::core
