// The least that any shim can do.
#include <unistd.h>

int main(int /*argc*/, char** argv) {
  execv("/usr/sbin/runc", argv);
  return 1;
}
