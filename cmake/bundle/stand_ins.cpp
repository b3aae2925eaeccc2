// Takes the place of C library functions that the bundled archives call, through the linker's --wrap.
#include <sys/random.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>
#include <span>

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): The linker fixes these names.
extern "C" {

// SQLite and ICU can load plug-ins, which a static program cannot and rocport never wants.
void* __wrap_dlopen(const char* /*file*/, int /*flags*/) {
  return nullptr;
}

// These two came with glibc 2.36.
void __wrap_arc4random_buf(void* buffer, std::size_t size) {
  for (std::span rest(static_cast<char*>(buffer), size); !rest.empty();) {
    const ssize_t got = getrandom(rest.data(), rest.size(), 0);
    if (got < 0 && errno != EINTR) std::abort();
    if (got > 0) rest = rest.subspan(got);
  }
}

std::uint32_t __wrap_arc4random() {
  std::uint32_t number = 0;
  __wrap_arc4random_buf(&number, sizeof number);
  return number;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
