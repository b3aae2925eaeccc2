#include "scheduler/request.hpp"

#include "core/sys/error.hpp"
#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "scheduler/plain_names.hpp"

namespace rocport::scheduler {
namespace {

// Go reads these keys in any letter case, and releases of kube-scheduler have differed.
const Json& argument(const Json& request, std::string_view key) {
  if (!request.is_object()) fail("the request is not a JSON object");
  for (const auto& [name, value] : request.get_ref<const Json::object_t&>()) {
    if (lower_case(name) == lower_case(key)) return value;
  }
  return member(request, key);
}

std::string text_argument(const Json& request, std::string_view key) {
  const Json& value = argument(request, key);
  if (!value.is_string() || value.get_ref<const std::string&>().empty()) fail("the request has no {}", key);
  return value;
}

Candidates parse_candidates(std::string_view body) {
  const Json request = parse_json(body, "the request");
  const Json& pod = argument(request, "Pod");
  const Json& names = argument(request, "NodeNames");
  if (!pod.is_object()) fail("the request has no Pod");
  if (!names.is_array()) fail("the request has no NodeNames; set nodeCacheCapable: true for this extender");
  Candidates candidates{read_pod(pod)};
  for (const Json& name : names) {
    if (!name.is_string()) fail("an entry of NodeNames is not a string");
    candidates.nodes.push_back(name);
  }
  return candidates;
}

}  // namespace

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

std::unique_lock<std::mutex> admit_request(std::string_view body) {
  const std::size_t values = count_values(body);
  if (values > kMostValues) {
    fail("the request has more than {} values; if it holds whole nodes, set nodeCacheCapable: true for this extender",
         kMostValues);
  }
  static std::mutex large;
  std::unique_lock turn(large, std::defer_lock);
  if (values > kMostValues / 10 || body.size() > kMiB) turn.lock();
  return turn;
}

Candidates read_candidates(std::string_view body) {
  // kube-scheduler writes the names last. If they are plain, only what comes before them needs the parser.
  constexpr std::string_view kKey = R"(,"NodeNames":)";
  const std::size_t key = body.find(kKey);
  if (key == std::string_view::npos || !body.ends_with('}')) return parse_candidates(body);
  const std::string_view head = body.substr(0, key + kKey.size());
  auto names = read_plain_names(body.substr(head.size(), body.size() - head.size() - 1));
  if (!names) return parse_candidates(body);
  return {parse_candidates(std::string(head) + "[]}").pod, std::move(*names)};
}

Binding read_binding(std::string_view body) {
  const Json request = parse_json(body, "the request");
  return {text_argument(request, "PodNamespace"), text_argument(request, "PodName"), text_argument(request, "PodUID"),
          text_argument(request, "Node")};
}

}  // namespace rocport::scheduler
