#include "scheduler/request.hpp"

#include <mutex>

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"

namespace rocport::scheduler {

std::size_t count_values(std::string_view text) {
  std::size_t count = 1;
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      is_quoted = !is_quoted;
    } else if (is_quoted) {
      if (letter == '\\') ++at;
    } else if (letter == ',' || letter == '[' || letter == '{') {
      ++count;
    }
  }
  return count;
}

std::string answer_request(std::string_view body, const std::function<std::string(const Json& request)>& answer) {
  const std::size_t values = count_values(body);
  if (values > kMostValues) {
    fail("the request has more than {} values; if it holds whole nodes, set nodeCacheCapable: true for this extender",
         kMostValues);
  }
  static std::mutex large;
  std::unique_lock turn(large, std::defer_lock);
  if (values > kMostValues / 10 || body.size() > kMiB) turn.lock();
  return answer(parse_json(body, "the request"));
}

}  // namespace rocport::scheduler
