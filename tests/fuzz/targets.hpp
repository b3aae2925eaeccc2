#pragma once

#include <map>
#include <string_view>

namespace rocport {

// Feeds the bytes to one of rocport's own parsers. That may refuse them with an Error. Any other exception is a
// finding, and so is a broken promise, which aborts.
using FuzzTarget = void (*)(std::string_view bytes);

const std::map<std::string_view, FuzzTarget>& fuzz_targets();

}  // namespace rocport
