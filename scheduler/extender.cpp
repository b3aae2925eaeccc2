#include "scheduler/extender.hpp"

#include <algorithm>
#include <map>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "scheduler/request.hpp"

namespace rocport::scheduler {
namespace {

constexpr std::string_view kStillListing = "rocport-scheduler is still reading the cluster";
constexpr std::chrono::milliseconds kLagOfWatches{250};
constexpr unsigned kBadRequest = 400;
constexpr unsigned kUnavailable = 503;
constexpr int kFirstServerError = 500;

// The views point into the request.
struct Candidates {
  SharingPod pod;
  std::vector<std::string_view> nodes;
};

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

Candidates read_candidates(const Json& request) {
  const Json& pod = argument(request, "Pod");
  const Json& names = argument(request, "NodeNames");
  if (!pod.is_object()) fail("the request has no Pod");
  if (!names.is_array()) fail("the request has no NodeNames; set nodeCacheCapable: true for this extender");
  Candidates candidates{read_pod(pod)};
  for (const Json& name : names) {
    if (!name.is_string()) fail("an entry of NodeNames is not a string");
    candidates.nodes.emplace_back(name.get_ref<const std::string&>());
  }
  return candidates;
}

// The scheduler counts the nodes that give the same words, so these say nothing of one node.
std::string reason_for(Fit fit, const SharingPod& pod) {
  const MemoryDemand& first = pod.demands.front();
  if (fit == Fit::kNoGpu) return "rocport-agent reports no healthy shared GPU";
  if (fit == Fit::kUncertain) return "the GPUs of other pods are not confirmed yet";
  if (fit == Fit::kTooLarge) {
    const MemoryDemand largest = std::ranges::max(pod.demands, {}, &MemoryDemand::gib);
    return fmt::format("no shared GPU is as large as {} GiB{}", largest.gib,
                       largest.gib > largest.opening_gib ? ", which an init container ties to one GPU" : "");
  }
  if (std::ranges::any_of(pod.demands, [](const MemoryDemand& demand) { return demand.gib > demand.opening_gib; })) {
    return "the GPU that an init container would get has no room for the containers after it";
  }
  if (pod.demands.size() == 1) return fmt::format("no single GPU has {} GiB free", first.gib);
  std::vector<std::string> sizes(pod.demands.size());
  std::ranges::transform(pod.demands, sizes.begin(),
                         [](const MemoryDemand& demand) { return std::to_string(demand.gib); });
  return fmt::format("shares of {} GiB do not each find a GPU with that much free", join(sizes, " + "));
}

// An answer that names every node is put together from dumped pieces. Built as one tree, it takes the filter past its
// target of 10 ms for 5,000 nodes, in `./check bench extender`.
void append_entry(std::string& list, std::string_view before, std::string_view node, std::string_view after) {
  if (!list.empty()) list += ',';
  list.append(before).append(dump_json(node)).append(after);
}

std::string error_answer(std::string_view message) {
  return dump_json({{"Error", message}});
}

std::string filter_nodes(Cluster& cluster, const Informers& informers, const Json& request) {
  const auto [pod, nodes] = read_candidates(request);
  if (pod.demands.empty()) return dump_json({{"NodeNames", argument(request, "NodeNames")}});
  if (!informers.complete()) return error_answer(kStillListing);
  // The scheduler asks only about pods that are not bound, so an earlier binding of unknown outcome has failed.
  cluster.release(pod.uid);

  const std::vector<Fit> fits = cluster.fits(pod, nodes, kLagOfWatches);
  std::string passed;
  std::string failed;
  std::map<Fit, std::string> reasons;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    std::string& reason = reasons[fits[at]];
    if (reason.empty() && fits[at] != Fit::kFits) reason = ":" + dump_json(reason_for(fits[at], pod));
    append_entry(fits[at] == Fit::kFits ? passed : failed, "", nodes[at], reason);
  }
  // "Unresolvable", since preemption counts totals alone, and these nodes have the total.
  return fmt::format(R"({{"NodeNames":[{}],"FailedAndUnresolvableNodes":{{{}}}}})", passed, failed);
}

std::string prioritize_nodes(const Cluster& cluster, Strategy strategy, const Json& request) {
  const auto [pod, nodes] = read_candidates(request);
  const std::vector<int> scores = cluster.scores(pod, nodes, strategy);
  std::string entries;
  for (std::size_t at = 0; at < nodes.size(); ++at) {
    append_entry(entries, R"({"Host":)", nodes[at], R"(,"Score":)" + std::to_string(scores[at]) + "}");
  }
  return "[" + entries + "]";
}

struct Binding {
  std::string space;
  std::string name;
  std::string uid;
  std::string node;
};

void bind_if_it_fits(kube::ApiClient& api, Cluster& cluster, const Binding& binding) {
  const std::string path =
      fmt::format("/api/v1/namespaces/{}/pods/{}", kube::url_encoded(binding.space), kube::url_encoded(binding.name));
  SharingPod pod = read_pod(api.get(path));
  if (pod.uid != binding.uid) fail("another pod has taken its name");
  if (pod.node == binding.node) return;
  if (!pod.node.empty()) fail("it is on {} already", quote(pod.node));
  pod.node = binding.node;
  if (const Fit fit = pod.demands.empty() ? Fit::kFits : cluster.reserve(pod); fit != Fit::kFits) {
    fail("{}", reason_for(fit, pod));
  }
  try {
    api.create(path + "/binding", {{"apiVersion", "v1"},
                                   {"kind", "Binding"},
                                   {"metadata", {{"name", binding.name}, {"uid", binding.uid}}},
                                   {"target", {{"kind", "Node"}, {"name", binding.node}}}});
  } catch (const std::exception& error) {
    const auto* refusal = dynamic_cast<const kube::ApiError*>(&error);
    if (refusal != nullptr && refusal->status() < kFirstServerError) cluster.release(pod.uid);
    cluster.settle(pod.uid);
    throw;
  }
  cluster.settle(pod.uid);
}

std::string bind_pod(kube::ApiClient& api, Cluster& cluster, const Informers& informers, const Json& request) {
  const Binding binding{text_argument(request, "PodNamespace"), text_argument(request, "PodName"),
                        text_argument(request, "PodUID"), text_argument(request, "Node")};
  const std::string what = fmt::format("pod {} to {}", quote(binding.space + "/" + binding.name), quote(binding.node));
  if (!informers.complete()) return error_answer(kStillListing);
  try {
    bind_if_it_fits(api, cluster, binding);
    log_event("bound {}", what);
    return "{}";
  } catch (const Error& error) {
    const std::string message = fmt::format("cannot bind {}: {}", what, error.what());
    log_line(message);
    return error_answer(message);
  }
}

// The scheduler shows only the status of a refusal, so its reason is logged too.
http::HttpRoute verb(const std::string& path, const std::function<std::string(const Json& request)>& answer) {
  return {"POST", path, [path, answer](const http::HttpRequest& request) -> http::HttpResponse {
            try {
              return {.content_type = "application/json", .body = answer_request(request.body, answer)};
            } catch (const Error& error) {
              log_event("refused a request to {}: {}", path, error.what());
              return {.status = kBadRequest, .body = fmt::format("{}\n", error.what())};
            }
          }};
}

}  // namespace

std::vector<http::HttpRoute> extender_routes(kube::ApiClient& api, Cluster& cluster, const Informers& informers,
                                             Strategy strategy) {
  const auto alive = [](const http::HttpRequest& /*request*/) { return http::HttpResponse{.body = "ok\n"}; };
  const auto ready = [&informers, alive](const http::HttpRequest& request) {
    return informers.complete()
               ? alive(request)
               : http::HttpResponse{.status = kUnavailable, .body = fmt::format("{}\n", kStillListing)};
  };
  return {
      verb("/filter", [&](const Json& request) { return filter_nodes(cluster, informers, request); }),
      verb("/prioritize", [&, strategy](const Json& request) { return prioritize_nodes(cluster, strategy, request); }),
      verb("/bind", [&](const Json& request) { return bind_pod(api, cluster, informers, request); }),
      {.method = "GET", .path = "/healthz", .answer = alive, .anonymous = true},
      {.method = "GET", .path = "/readyz", .answer = ready, .anonymous = true}};
}

}  // namespace rocport::scheduler
