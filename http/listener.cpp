#include "http/listener.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <memory>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::http {
namespace {

bool is_loopback(const addrinfo& entry) {
  if (entry.ai_family == AF_INET6) {
    return IN6_IS_ADDR_LOOPBACK(&reinterpret_cast<const sockaddr_in6*>(entry.ai_addr)->sin6_addr);
  }
  return ntohl(reinterpret_cast<const sockaddr_in*>(entry.ai_addr)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

std::string bound_port(const Fd& socket) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  std::array<char, NI_MAXSERV> port{};
  if (getsockname(socket.get(), address, &size) != 0) fail_errno("cannot tell the port of a socket");
  getnameinfo(address, size, nullptr, 0, port.data(), port.size(), NI_NUMERICSERV);
  return port.data();
}

std::string every_address() {
  return Fd(socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC, 0)) ? "[::]" : "0.0.0.0";
}

}  // namespace

Listener listen_on(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  const std::string port = address.substr(colon + 1);
  if (colon == std::string::npos || !parse_number<std::uint16_t>(port)) {
    throw UsageError(fmt::format("cannot listen on {}: write ADDRESS:PORT, with a port up to 65535", quote(address)));
  }
  const std::string written = colon == 0 ? every_address() : address.substr(0, colon);
  const bool bracketed = written.starts_with('[') && written.ends_with(']');
  const std::string host = bracketed ? written.substr(1, written.size() - 2) : written;

  const addrinfo wanted{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host == "localhost" ? "127.0.0.1" : host.c_str(), port.c_str(), &wanted, &found)) {
    throw UsageError(fmt::format("cannot listen on {}: {}", quote(address), gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> entry(found, freeaddrinfo);

  Fd listening(socket(entry->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const int on = 1;
  const int off = 0;
  if (!listening || setsockopt(listening.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      (entry->ai_family == AF_INET6 && setsockopt(listening.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) != 0) ||
      bind(listening.get(), entry->ai_addr, entry->ai_addrlen) != 0 || listen(listening.get(), SOMAXCONN) != 0) {
    fail_errno("cannot listen on {}", quote(address));
  }
  std::string bound = written + ":" + bound_port(listening);
  return {std::move(listening), std::move(bound), is_loopback(*entry)};
}

}  // namespace rocport::http
