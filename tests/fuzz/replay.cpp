// Runs a fuzz target once, with no fuzzer, and fails if it refuses the input. With no arguments it lists the targets.
//   fuzz-replay [TARGET FILE]
#include <cstdio>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "tests/fuzz/targets.hpp"

int main(int argc, char** argv) try {
  using namespace rocport;
  if (argc == 3) {
    fuzz_targets().at(argv[1])(read_file(argv[2], 16 * kMiB));
  } else {
    for (const auto& [name, target] : fuzz_targets()) std::puts(std::string(name).c_str());
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
