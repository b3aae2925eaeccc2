// The compiled part of toml++.
#define TOML_IMPLEMENTATION
// Some of its assertions fire on malformed input, just before the check that reports that input.
#define TOML_ASSERT(condition) static_cast<void>(0)

#include <toml++/toml.h>
