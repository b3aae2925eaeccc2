#pragma once

#include <string>

#include "core/sys/fd.hpp"

namespace rocport::http {

// A listening TCP socket.
struct Listener {
  Fd socket;
  std::string address;  // as "127.0.0.1:8080", with the port that was really bound
  bool loopback = false;
};

// Takes "ADDRESS:PORT", "[IPV6]:PORT", or ":PORT" for every address. Any other form is a UsageError.
Listener listen_on(const std::string& address);

}  // namespace rocport::http
