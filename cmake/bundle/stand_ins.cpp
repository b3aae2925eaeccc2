// Takes the place of C library functions that the bundled archives call, through the linker's --wrap.
#include <sys/random.h>

#include <cstdint>
#include <cstdlib>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): The linker fixes these names.
extern "C" {

// SQLite and ICU can load plug-ins, which a static program cannot and rocport never wants.
void* __wrap_dlopen(const char* /*file*/, int /*flags*/) {
  return nullptr;
}

// libstdc++ calls it, and it came with glibc 2.36.
std::uint32_t __wrap_arc4random() {
  std::uint32_t number = 0;
  if (getentropy(&number, sizeof number) != 0) std::abort();
  return number;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
