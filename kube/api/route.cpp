#include "kube/api/route.hpp"

#include <sys/mman.h>

#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

// Going on without one of these would mean another server or another identity.
template <typename Value>
void require_option(CURL* handle, CURLoption option, Value value) {
  const CURLcode result = curl_easy_setopt(handle, option, value);
  if (result == CURLE_OK) return;
  fail("this libcurl refuses the option {}: {}", static_cast<int>(option), curl_easy_strerror(result));
}

void set_pem(CURL* handle, CURLoption option, std::string pem) {
  curl_blob blob{pem.data(), pem.size(), CURL_BLOB_COPY};
  if (!pem.empty()) require_option(handle, option, &blob);
}

std::string url_part(CURLU* url, CURLUPart part, unsigned flags = 0) {
  char* text = nullptr;
  curl_url_get(url, part, &text, flags);
  const std::unique_ptr<char, decltype(&curl_free)> owner(text, curl_free);
  return text == nullptr ? "" : text;
}

}  // namespace

Route::Route(const ApiAccess& access, std::string authority, std::string certificate)
    : access_(&access), authority_(std::move(authority)), certificate_(std::move(certificate)), url_(access.server) {
  if (access.authority != Credential()) {
    authority_file_ = Fd(memfd_create("authority", MFD_CLOEXEC));
    if (!authority_file_) fail_errno("cannot make a file for the API server's authority");
    write_all(authority_file_.get(), authority_, "the API server's authority");
  }
  if (!access.tls_server_name.empty() && url_.starts_with("https://")) go_by_name(access.tls_server_name);
}

void Route::go_by_name(const std::string& name) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> url(curl_url(), curl_url_cleanup);
  if (curl_url_set(url.get(), CURLUPART_URL, url_.c_str(), 0) != CURLUE_OK) fail("{} is no address", quote(url_));
  const std::string port = url_part(url.get(), CURLUPART_PORT, CURLU_DEFAULT_PORT);
  const std::string address = url_part(url.get(), CURLUPART_HOST) + ":" + port;
  connect_to_.reset(curl_slist_append(nullptr, ("::" + address).c_str()));
  if (!connect_to_) fail("cannot note the address {}", quote(address));
  host_header_ = "Host: " + address;
  url_ = fmt::format("https://{}:{}{}", contains(name, ":") ? "[" + name + "]" : name, port,
                     url_part(url.get(), CURLUPART_PATH));
  while (url_.ends_with('/')) url_.pop_back();
}

void Route::apply(CURL* handle, const std::string& path, const Identity& identity, curl_slist* headers) const {
  require_option(handle, CURLOPT_URL, (url_ + path).c_str());
  if (!access_->socket.empty()) require_option(handle, CURLOPT_UNIX_SOCKET_PATH, access_->socket.c_str());
  if (connect_to_) {
    require_option(handle, CURLOPT_CONNECT_TO, connect_to_.get());
    curl_slist_append(headers, host_header_.c_str());
  }
  if (authority_file_) {
    require_option(handle, CURLOPT_CAINFO, fmt::format("/proc/self/fd/{}", authority_file_.get()).c_str());
    curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  }
  require_option(handle, CURLOPT_SSL_VERIFYPEER, access_->verify_server ? 1L : 0L);
  require_option(handle, CURLOPT_SSL_VERIFYHOST, access_->verify_server ? 2L : 0L);
  set_pem(handle, CURLOPT_SSLCERT_BLOB, identity.certificate);
  set_pem(handle, CURLOPT_SSLKEY_BLOB, identity.key);
  const std::string token(trim(identity.token));
  if (token.empty()) return;
  if (printable(token) != token) fail("the token for {} has a control character in it", access_->server);
  require_option(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  require_option(handle, CURLOPT_XOAUTH2_BEARER, token.c_str());
}

}  // namespace rocport::kube
