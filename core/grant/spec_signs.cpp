#include "core/grant/spec_signs.hpp"

#include <algorithm>
#include <cstring>

#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

bool mentions_any(std::string_view text, std::initializer_list<std::string_view> signs) {
  return std::ranges::any_of(signs, [&](std::string_view sign) {
    return memmem(text.data(), text.size(), sign.data(), sign.size()) != nullptr;
  });
}

}  // namespace

bool may_hide_request(std::string_view text) {
  return mentions_any(text, {"rocport", "ROCPORT_", "AMD_"}) || !trim(text).starts_with('{') ||
         !trim(text).ends_with('}');
}

bool needs_parsing(std::string_view text) {
  // 226 is the major of every render node, and an escape could spell anything.
  return may_hide_request(text) || mentions_any(text, {"226", "renderD", "\\u"});
}

}  // namespace rocport::core
