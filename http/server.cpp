#include "http/server.hpp"

#include <gnutls/gnutls.h>
#include <gnutls/x509.h>
#include <microhttpd.h>
#include <netdb.h>

#include <algorithm>
#include <array>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"
#include "http/connections.hpp"

namespace rocport::http {
namespace {

constexpr std::size_t kLargestBody = 64 * kMiB;
// The library also counts those that were cut off and whose threads have yet to end. This stays well below the usual
// limit of 1,024 descriptors.
constexpr std::intptr_t kMostThreads = 800;
// Above the 90 seconds for which Go's clients keep an idle connection, so that they are the ones to close it.
constexpr std::chrono::seconds kTimeToIdle{120};

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

std::string peer_of(MHD_Connection* connection) {
  const sockaddr* address = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
  const socklen_t size = address->sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

// The state of one connection.
struct Client {
  bool certified = false;
  const HttpRoute* route = nullptr;
  std::string body;
};

bool has_valid_certificate(MHD_Connection* connection) {
  void* session = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION)->tls_session;
  std::string purpose = GNUTLS_KP_TLS_WWW_CLIENT;
  gnutls_typed_vdata_st wanted{GNUTLS_DT_KEY_PURPOSE_OID, reinterpret_cast<unsigned char*>(purpose.data()), 0};
  unsigned faults = 0;
  return gnutls_certificate_verify_peers(static_cast<gnutls_session_t>(session), &wanted, 1, &faults) == 0 &&
         faults == 0;
}

std::size_t body_limit(const HttpRoute& route) {
  return route.method == "POST" ? kLargestBody : 0;
}

HttpResponse answer_safely(const HttpRoute& route, MHD_Connection* connection, std::string_view body) {
  const auto lookup = [connection](MHD_ValueKind kind) {
    return [=](const char* name) -> std::string_view {
      const char* value = MHD_lookup_connection_value(connection, kind, name);
      return value != nullptr ? value : "";
    };
  };
  try {
    return route.answer({body, lookup(MHD_GET_ARGUMENT_KIND), lookup(MHD_HEADER_KIND)});
  } catch (const std::exception& error) {
    return {.status = MHD_HTTP_INTERNAL_SERVER_ERROR, .body = printable(error.what()) + "\n"};
  }
}

}  // namespace

class HttpServer::Daemon {
 public:
  Daemon(const Listener& listener, std::vector<HttpRoute> routes, std::optional<ServerTls> tls,
         std::chrono::milliseconds time_to_arrive)
      : routes_(std::move(routes)),
        tls_(std::move(tls)),
        time_to_arrive_(time_to_arrive),
        connections_(kMostConnections, time_to_arrive / 10) {
    std::vector<MHD_OptionItem> options = {
        // The library closes the socket that it is given.
        {MHD_OPTION_LISTEN_SOCKET, fcntl(listener.socket.get(), F_DUPFD_CLOEXEC, 0), nullptr},
        {MHD_OPTION_CONNECTION_LIMIT, kMostThreads, nullptr},
        {MHD_OPTION_NOTIFY_CONNECTION, reinterpret_cast<std::intptr_t>(&on_connection), this}};
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    if (tls_) {
      flags |= MHD_USE_TLS;
      options.insert(options.end(), {{MHD_OPTION_HTTPS_MEM_CERT, 0, tls_->certificate.data()},
                                     {MHD_OPTION_HTTPS_MEM_KEY, 0, tls_->key.data()},
                                     {MHD_OPTION_HTTPS_MEM_TRUST, 0, tls_->client_authority.data()},
                                     {MHD_OPTION_HTTPS_PRIORITIES, 0, versions_.data()}});
    }
    options.push_back({MHD_OPTION_END, 0, nullptr});
    running_.reset(MHD_start_daemon(flags, 0, nullptr, nullptr, on_request, this, MHD_OPTION_ARRAY, options.data(),
                                    MHD_OPTION_END));
    if (!running_) {
      fail("cannot serve on {}{}", listener.address,
           tls_ ? "; the certificates and the key must be PEM, and the key unencrypted and the certificate's own" : "");
    }
  }

 private:
  static void on_connection(void* self, MHD_Connection* connection, void** client,
                            MHD_ConnectionNotificationCode event) noexcept {
    auto& daemon = *static_cast<Daemon*>(self);
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
      *client = new (std::nothrow) Client;
      daemon.connections_.add(socket_of(connection), peer_of(connection), daemon.time_to_arrive_);
    } else {
      daemon.connections_.forget(socket_of(connection));
      delete static_cast<Client*>(*client);
    }
  }

  // Called for the headers, for each piece of the body, and once more at its end.
  static MHD_Result on_request(void* self, MHD_Connection* connection, const char* path, const char* method,
                               const char* /*version*/, const char* piece, std::size_t* size, void** begun) noexcept
      try {
    auto& daemon = *static_cast<Daemon*>(self);
    auto* client =
        static_cast<Client*>(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
    if (client == nullptr) return MHD_NO;
    if (std::exchange(*begun, client) == nullptr) return daemon.begin(connection, *client, method, path);
    if (client->route == nullptr || client->body.size() + *size > body_limit(*client->route)) return MHD_NO;
    if (*size != 0) {
      client->body.append(piece, std::exchange(*size, 0));
      return MHD_YES;
    }
    daemon.connections_.begin_answer(socket_of(connection), kTimeToIdle);
    const std::string body = std::exchange(client->body, {});
    HttpResponse answer = answer_safely(*std::exchange(client->route, nullptr), connection, body);
    daemon.connections_.wait_for_client(socket_of(connection), kTimeToIdle);
    return respond(connection, std::move(answer));
  } catch (const std::exception&) {
    return MHD_NO;
  }

  // An answer at this point makes the library close the connection, and not read the body.
  MHD_Result begin(MHD_Connection* connection, Client& client, std::string_view method, std::string_view path) {
    const auto refuse = [&](unsigned status, const std::string& reason) {
      return respond(connection, {.status = status, .body = reason + "\n"});
    };
    connections_.wait_for_client(socket_of(connection), time_to_arrive_);
    const auto route = std::ranges::find(routes_, path, &HttpRoute::path);
    if (route == routes_.end()) return refuse(MHD_HTTP_NOT_FOUND, "there is nothing at " + quote(path));
    if (tls_ && !route->anonymous && !client.certified) {
      client.certified = has_valid_certificate(connection);
      if (!client.certified) return refuse(MHD_HTTP_FORBIDDEN, "this needs a client certificate from our authority");
    }
    if (route->method != (method == "HEAD" ? "GET" : method)) {
      return refuse(MHD_HTTP_METHOD_NOT_ALLOWED, route->path + " takes " + route->method);
    }
    const char* length = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_CONTENT_LENGTH);
    if (length != nullptr && parse_number(length).value_or(0) > body_limit(*route)) {
      return refuse(MHD_HTTP_CONTENT_TOO_LARGE, fmt::format("the body is above {} MiB", body_limit(*route) / kMiB));
    }
    client.route = &*route;
    return MHD_YES;
  }

  static MHD_Result respond(MHD_Connection* connection, HttpResponse answer) {
    const std::unique_ptr<MHD_Response, decltype(&MHD_destroy_response)> response(
        MHD_create_response_from_buffer(answer.body.size(), answer.body.data(), MHD_RESPMEM_MUST_COPY),
        MHD_destroy_response);
    if (!response) return MHD_NO;
    MHD_add_response_header(response.get(), MHD_HTTP_HEADER_CONTENT_TYPE, answer.content_type.c_str());
    return MHD_queue_response(connection, answer.status, response.get());
  }

  const std::vector<HttpRoute> routes_;
  std::optional<ServerTls> tls_;
  std::string versions_ = "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1";
  const std::chrono::milliseconds time_to_arrive_;
  Connections connections_;
  std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)> running_{nullptr, MHD_stop_daemon};
};

HttpServer::HttpServer(const Listener& listener, std::vector<HttpRoute> routes, std::optional<ServerTls> tls,
                       std::chrono::milliseconds time_to_arrive)
    : daemon_(std::make_unique<Daemon>(listener, std::move(routes), std::move(tls), time_to_arrive)) {}

HttpServer::~HttpServer() = default;

}  // namespace rocport::http
