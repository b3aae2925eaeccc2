#pragma once

#include <curl/curl.h>

#include <memory>
#include <string>

#include "core/sys/fd.hpp"
#include "kube/api/access.hpp"

namespace rocport::kube {

// How one connection reaches the API server, whom it trusts there and who it is, as libcurl's options. This folder uses
// none that is newer than libcurl 7.76, which RHEL 9 has.
class Route {
 public:
  // `access` must outlive it. The other two are PEM, or empty.
  Route(const ApiAccess& access, std::string authority, std::string certificate);

  bool has(const std::string& authority, const std::string& certificate) const {
    return authority == authority_ && certificate == certificate_;
  }

  // It may add to `headers`, which must not be empty.
  void apply(CURL* handle, const std::string& path, const Identity& identity, curl_slist* headers) const;

 private:
  void go_by_name(const std::string& name);

  const ApiAccess* access_;
  std::string authority_;
  std::string certificate_;
  // libcurl takes an authority only as a file before 7.77.
  Fd authority_file_;
  std::string url_;
  // With a tls-server-name that is in `url_`, and these two lead to the real address.
  std::string host_header_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> connect_to_{nullptr, curl_slist_free_all};
};

}  // namespace rocport::kube
