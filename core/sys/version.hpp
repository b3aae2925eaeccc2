#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rocport::inline core {

using Version = std::vector<unsigned>;

// The leading numbers of a text: "6.2.0-66" is {6, 2, 0}.
Version leading_version(std::string_view text);
std::string version_text(const Version& version);

}  // namespace rocport::core
