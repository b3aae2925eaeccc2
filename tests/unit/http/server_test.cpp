#include "http/server.hpp"

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "tests/unit/testing.hpp"

namespace rocport::http {
namespace {

using namespace std::chrono_literals;

static_assert(kTimeToArrive == 10s, "the manual says so");
constexpr auto kShortTime = 300ms;

Fd client_that_sent(const Listener& listener, std::string_view opening) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  REQUIRE(getsockname(listener.socket.get(), reinterpret_cast<sockaddr*>(&address), &size) == 0);
  Fd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(connect(client.get(), reinterpret_cast<sockaddr*>(&address), size) == 0);
  write_all(client.get(), opening, "the request");
  return client;
}

// Whether the server hangs up, with no answer, on a client that sends `drip` a hundred times a second.
bool is_dropped(const Fd& client, std::string_view drip) {
  pollfd event{.fd = client.get(), .events = POLLIN};
  for (int turn = 0; poll(&event, 1, 10) == 0; ++turn) {
    if (turn == 800) return false;
    send(client.get(), drip.data(), drip.size(), MSG_NOSIGNAL);
  }
  char byte = 0;
  return recv(client.get(), &byte, 1, 0) <= 0;
}

TEST_CASE("stalled and dripping clients are dropped when their time is up, and no sooner") {
  const Listener listener = listen_on("127.0.0.1:0");
  const HttpServer server(listener, {{"POST", "/", [](const HttpRequest&) { return HttpResponse(); }}}, {}, kShortTime);
  const std::string head = "POST / HTTP/1.1\r\nHost: a\r\n";
  const std::vector<std::pair<std::string, std::string>> clients = {{"", ""},
                                                                    {head + "A: ", ""},
                                                                    {head + "A: ", "a"},
                                                                    {head + "Content-Length: 9999\r\n\r\n", ""},
                                                                    {head + "Content-Length: 9999\r\n\r\n", " "}};
  for (const auto& row : clients) {
    CAPTURE(row.first, row.second);
    const auto began = std::chrono::steady_clock::now();
    CHECK(is_dropped(client_that_sent(listener, row.first), row.second));
    CHECK(std::chrono::steady_clock::now() - began >= kShortTime);
  }
}

}  // namespace
}  // namespace rocport::http
