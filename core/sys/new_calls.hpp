#pragma once

#include "core/sys/error.hpp"

namespace rocport::inline core {

[[noreturn]] inline void fail_on_old_kernel(const char* lacking) {
  fail("this kernel lacks {}; rocport needs Linux 5.10 or later", lacking);
}

// System calls that glibc 2.28 and the kernel headers of its time do not know. Since Linux 5.1 a new call has one
// number on x86-64 and arm64.
namespace new_call {
inline constexpr long kPidfdSendSignal = 424;
inline constexpr long kOpenTree = 428;
inline constexpr long kMoveMount = 429;
inline constexpr long kFsopen = 430;
inline constexpr long kFsconfig = 431;
inline constexpr long kFsmount = 432;
inline constexpr long kPidfdOpen = 434;
inline constexpr long kOpenat2 = 437;
inline constexpr long kPidfdGetfd = 438;
inline constexpr long kMountSetattr = 442;
inline constexpr unsigned kInsecureRandom = 0x4;
}  // namespace new_call

}  // namespace rocport::core
