#pragma once

#include <string>
#include <string_view>

namespace rocport::inline core {

constexpr std::size_t kLongestHolderText = 256;

// A user's text, fit to be a holder's name, image or owner. What could forge a line, drive a terminal or turn the text
// around becomes \xNN, and the result is cut between two characters. A second pass changes nothing.
std::string holder_text(std::string_view text);

}  // namespace rocport::core
