#include "scheduler/extender.hpp"

#include "core/sys/output.hpp"
#include "core/sys/text.hpp"
#include "scheduler/answers.hpp"
#include "scheduler/request.hpp"

namespace rocport::scheduler {
namespace {

constexpr std::string_view kStillListing = "rocport-scheduler is still reading the cluster";
constexpr std::chrono::milliseconds kLagOfWatches{250};
constexpr unsigned kBadRequest = 400;
constexpr unsigned kUnavailable = 503;

std::string filter_nodes(Binder& binder, Cluster& cluster, const Informers& informers, std::string_view body) {
  const auto [pod, nodes] = read_candidates(body);
  if (pod.demands.empty()) return filter_answer(pod, nodes, std::vector(nodes.size(), Fit::kFits));
  if (!informers.complete()) return error_answer(kStillListing);
  binder.expect(pod);
  return filter_answer(pod, nodes, cluster.fits(pod, nodes, kLagOfWatches));
}

std::string prioritize_nodes(const Cluster& cluster, Strategy strategy, std::string_view body) {
  const auto [pod, nodes] = read_candidates(body);
  return prioritize_answer(nodes, cluster.scores(pod, nodes, strategy));
}

std::string bind_pod(Binder& binder, const Informers& informers, std::string_view body) {
  const Binding binding = read_binding(body);
  const std::string what = fmt::format("pod {} to {}", quote(binding.space + "/" + binding.name), quote(binding.node));
  if (!informers.complete()) return error_answer(kStillListing);
  try {
    binder.bind(binding);
    log_event("bound {}", what);
    return "{}";
  } catch (const Error& error) {
    const std::string message = fmt::format("cannot bind {}: {}", what, error.what());
    log_line(message);
    return error_answer(message);
  }
}

// The scheduler shows only the status of a refusal, so its reason is logged too.
http::HttpRoute verb(const std::string& path, const std::function<std::string(std::string_view body)>& answer) {
  return {"POST", path, [path, answer](const http::HttpRequest& request) -> http::HttpResponse {
            try {
              const auto turn = admit_request(request.body);
              return {.content_type = "application/json", .body = answer(request.body)};
            } catch (const Error& error) {
              log_event("refused a request to {}: {}", path, error.what());
              return {.status = kBadRequest, .body = fmt::format("{}\n", error.what())};
            }
          }};
}

}  // namespace

std::vector<http::HttpRoute> extender_routes(Binder& binder, Cluster& cluster, const Informers& informers,
                                             Strategy strategy) {
  const auto alive = [](const http::HttpRequest& /*request*/) { return http::HttpResponse{.body = "ok\n"}; };
  const auto ready = [&informers, alive](const http::HttpRequest& request) {
    return informers.complete()
               ? alive(request)
               : http::HttpResponse{.status = kUnavailable, .body = fmt::format("{}\n", kStillListing)};
  };
  return {
      verb("/filter", [&](std::string_view body) { return filter_nodes(binder, cluster, informers, body); }),
      verb("/prioritize", [&, strategy](std::string_view body) { return prioritize_nodes(cluster, strategy, body); }),
      verb("/bind", [&](std::string_view body) { return bind_pod(binder, informers, body); }),
      {.method = "GET", .path = "/healthz", .answer = alive, .anonymous = true},
      {.method = "GET", .path = "/readyz", .answer = ready, .anonymous = true}};
}

}  // namespace rocport::scheduler
