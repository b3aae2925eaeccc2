#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "http/listener.hpp"

namespace rocport::http {

struct HttpResponse {
  unsigned status = 200;
  std::string content_type = "text/plain; charset=utf-8";
  std::string body;
};

// Valid during the call that it is given to. What the request lacks is empty.
struct HttpRequest {
  using Lookup = std::function<std::string_view(const char* name)>;

  std::string_view body;
  // Of the query, decoded.
  Lookup argument;
  Lookup header;
};

struct HttpRoute {
  std::string method;  // "GET", which answers HEAD too and takes no body, or "POST"
  std::string path;
  // Runs on many threads at once. An exception becomes status 500.
  std::function<HttpResponse(const HttpRequest& request)> answer;
  // Under TLS, open also to a client with no certificate, such as the kubelet's probes.
  bool anonymous = false;
};

// PEM text. Clients need a certificate from `client_authority`.
struct ServerTls {
  std::string certificate;
  std::string key;
  std::string client_authority;
};

constexpr std::chrono::seconds kTimeToArrive{10};
constexpr std::size_t kMostConnections = 256;

// Serves, on threads of its own, for as long as it lives. No client can hold up another: headers end at 32 KiB and a
// body at 64 MiB, each has `time_to_arrive`, and beyond kMostConnections a new one takes the place of an idle one.
class HttpServer {
 public:
  HttpServer(const Listener& listener, std::vector<HttpRoute> routes, std::optional<ServerTls> tls = std::nullopt,
             std::chrono::milliseconds time_to_arrive = kTimeToArrive);
  ~HttpServer();

 private:
  class Daemon;
  std::unique_ptr<Daemon> daemon_;
};

}  // namespace rocport::http
