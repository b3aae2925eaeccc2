// rocport-hook: gives a container that is being created its GPU nodes, their owner and the host's ROCm.
#include <malloc.h>
#include <unistd.h>

#include "core/grant/spec_signs.hpp"
#include "hook/confine.hpp"
#include "hook/prestart.hpp"
#include "hook/report.hpp"

int main(int argc, char** argv) {
  using namespace rocport;
  using namespace rocport::hook;
  OciState state;
  RuntimeOutput runtime;
  try {
    const std::string_view verb = argc == 2 ? argv[1] : "";
    if (verb != "prestart") {
      const bool asked = verb == "--help" || verb == "-h";
      write_all(asked ? STDOUT_FILENO : STDERR_FILENO,
                "Usage: rocport-hook prestart\n"
                "An OCI hook for the prestart or createRuntime stage. It reads the state on standard input.\n",
                "the usage");
      return asked ? 0 : 2;
    }
    umask(022);
    // Memory that went back to the kernel would cost a page fault to use again, and we live for milliseconds.
    mallopt(M_TRIM_THRESHOLD, 4 * kMiB);
    mallopt(M_MMAP_THRESHOLD, kMiB);
    // An arena of its own would cost the reader's thread a system call for each page.
    mallopt(M_ARENA_MAX, 1);
    enter_phase(Phase::start);
    state = parse_state(read_all(STDIN_FILENO, kLargestSpec, "the OCI state on standard input"));
    run_prestart(HostPaths(), state, runtime);
    return 0;
  } catch (const std::exception& error) {
    runtime.tell_refusal(state.id, error.what());
    return 1;
  }
}
