// The least that an extender can do, so that what is left is the cost of kube-scheduler's protocol. It passes every
// node unread, scores none, and binds without a look at the pod. It watches nothing.
//   idle-extender ADDRESS:PORT KUBECONFIG
#include <unistd.h>

#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "http/server.hpp"
#include "kube/api/client.hpp"

namespace rocport {
namespace {

// The names are the last member of the request.
http::HttpResponse pass_all(const http::HttpRequest& request) {
  return {.body = fmt::format("{{{}", request.body.substr(request.body.rfind(R"("NodeNames":)")))};
}

http::HttpResponse score_none(const http::HttpRequest& /*request*/) {
  return {.body = "[]"};
}

http::HttpResponse bind_blindly(kube::ApiClient& api, const http::HttpRequest& request) {
  const Json binding = parse_json(request.body, "the request");
  const std::string_view name = text_member(binding, "PodName");
  api.create(fmt::format("/api/v1/namespaces/{}/pods/{}/binding", text_member(binding, "PodNamespace"), name),
             {{"apiVersion", "v1"},
              {"kind", "Binding"},
              {"metadata", {{"name", name}}},
              {"target", {{"name", text_member(binding, "Node")}}}});
  return {.body = "{}"};
}

}  // namespace
}  // namespace rocport

int main(int argc, char** argv) try {
  using namespace rocport;
  if (argc != 3) return 2;
  const http::Listener listener = http::listen_on(argv[1]);
  kube::ApiClient api(kube::read_kubeconfig(argv[2]));
  const http::HttpServer server(
      listener, {{"POST", "/filter", pass_all},
                 {"POST", "/prioritize", score_none},
                 {"POST", "/bind", [&](const http::HttpRequest& request) { return bind_blindly(api, request); }}});
  log_event("serving on {}", listener.address);
  pause();
} catch (const std::exception& error) {
  rocport::log_line(error.what());
  return 1;
}
