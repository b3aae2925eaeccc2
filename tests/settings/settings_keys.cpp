// Prints every key that the settings file may hold, for comparison with the manual.
#include <cstdio>

#include "core/config/settings.hpp"

int main() {
  for (const std::string_view key : rocport::kSettingsKeys) std::puts(std::string(key).c_str());
  for (const std::string_view key : rocport::kPoolKeys) std::puts(std::string(key).c_str());
}
