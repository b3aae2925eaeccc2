// libFuzzer's entry. FUZZ_TARGET names the target to run.
#include <cstdlib>

#include "core/sys/error.hpp"
#include "tests/fuzz/targets.hpp"

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const rocport::FuzzTarget target = rocport::fuzz_targets().at(std::getenv("FUZZ_TARGET"));
  try {
    target({data, size});
  } catch (const rocport::Error&) {
    return 0;
  }
  return 0;
}
