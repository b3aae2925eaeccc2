#include "core/sys/version.hpp"

#include <fmt/core.h>

#include "core/sys/text.hpp"

namespace rocport::inline core {

Version leading_version(std::string_view text) {
  Version version;
  text = text.substr(0, text.find_first_not_of("0123456789."));
  while (const auto number = parse_number<unsigned>(take_field(text, '.'))) version.push_back(*number);
  return version;
}

std::string version_text(const Version& version) {
  std::string text;
  for (const unsigned number : version) text += fmt::format("{}{}", text.empty() ? "" : ".", number);
  return text;
}

}  // namespace rocport::core
