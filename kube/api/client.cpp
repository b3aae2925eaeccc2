#include "kube/api/client.hpp"

#include <curl/curl.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "core/sys/fd.hpp"
#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/api/login.hpp"
#include "kube/api/route.hpp"

namespace rocport::kube {
namespace {

constexpr std::size_t kLargestAnswer = 64 * kMiB;
constexpr std::chrono::seconds kRequestTimeout{30};
constexpr std::chrono::seconds kLongestRetryAfter{10};
constexpr int kThrottledAttempts = 5;
constexpr int kItemsInPage = 250;
constexpr long kUnauthorized = 401;
constexpr int kNotFound = 404;
constexpr long kTooManyRequests = 429;

struct Call {
  const char* method = "GET";
  std::string path;
  std::string body;
  const char* content_type = "application/json";
  std::string header;
  std::chrono::seconds timeout = kRequestTimeout;
  // If set, takes each line of a successful answer as it arrives.
  std::function<void(std::string_view)> on_line;
};

bool is_success(long status) {
  return status >= 200 && status < 300;
}

// Collects one answer. Exceptions must not pass through libcurl.
struct Receiver {
  const Call& call;
  CURL* handle;
  std::string bytes;
  std::exception_ptr failure;

  long status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  void add(std::string_view piece) {
    const bool by_line = call.on_line && is_success(status());
    while (!piece.empty()) {
      const std::size_t end = by_line ? piece.find('\n') : std::string_view::npos;
      const std::string_view part = piece.substr(0, end);
      if (bytes.size() + part.size() > kLargestAnswer) {
        fail("the API server's answer to {} {} is above {} MiB", call.method, call.path, kLargestAnswer / kMiB);
      }
      bytes += part;
      if (end == std::string_view::npos) return;
      if (!bytes.empty()) call.on_line(bytes);
      bytes.clear();
      piece.remove_prefix(end + 1);
    }
  }

  static std::size_t on_data(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    auto& receiver = *static_cast<Receiver*>(self);
    try {
      receiver.add({data, size});
      return size;
    } catch (...) {
      receiver.failure = std::current_exception();
      return 0;
    }
  }
};

// One connection, kept open between requests. The multi handle is what lets another thread interrupt it.
struct Connection {
  Route route;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi{curl_multi_init(), curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy{curl_easy_init(), curl_easy_cleanup};
  bool busy = false;
};

[[noreturn]] void throw_refusal(const Call& call, long status, std::string_view body) {
  const Json answer = Json::accept(body) ? parse_json(body, "the API server's answer") : Json();
  const std::string_view reason = answer.is_object() ? text_member(answer, "message") : trim(body);
  const std::string shown = printable(reason.substr(0, 500));
  throw ApiError(fmt::format("the API server answered {} {} with {}: {}", call.method, call.path, status, shown),
                 static_cast<int>(status), shown);
}

std::string with_query(const std::string& path, std::string_view query) {
  return fmt::format("{}{}{}", path, contains(path, "?") ? '&' : '?', query);
}

}  // namespace

class ApiClient::Transport {
 public:
  explicit Transport(ApiAccess access) : access_(std::move(access)) { curl_global_init(CURL_GLOBAL_DEFAULT); }

  Json fetch(const Call& call) { return parse_json(perform(call), "the API server's answer"); }

  std::string perform(const Call& call) {
    for (int attempt = 1;; ++attempt) {
      const Identity identity = present_identity();
      const auto connection = borrow(access_.authority.read(), identity.certificate);
      Receiver receiver{.call = call, .handle = connection->easy.get()};
      exchange(*connection, identity, receiver);
      if (is_success(receiver.status())) return std::move(receiver.bytes);
      if (receiver.status() == kUnauthorized && access_.plugin) {
        access_.login->forget(identity);
        if (attempt == 1) continue;
      }
      curl_off_t seconds = 0;
      curl_easy_getinfo(receiver.handle, CURLINFO_RETRY_AFTER, &seconds);
      if (receiver.status() != kTooManyRequests || attempt == kThrottledAttempts ||
          !pause(std::chrono::seconds(std::clamp<curl_off_t>(seconds, 1, kLongestRetryAfter.count())))) {
        throw_refusal(call, receiver.status(), receiver.bytes);
      }
    }
  }

  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    stopping_.notify_all();
    for (const auto& connection : connections_) curl_multi_wakeup(connection->multi.get());
  }

  bool pause(std::chrono::microseconds duration) {
    std::unique_lock lock(mutex_);
    return !stopping_.wait_for(lock, duration, [this] { return stopped_; });
  }

 private:
  // An idle connection, which is idle again once the pointer goes. libcurl would go on with a certificate or an
  // authority that has been replaced, so the connections that have one are closed.
  std::shared_ptr<Connection> borrow(const std::string& authority, const std::string& certificate) {
    const std::lock_guard lock(mutex_);
    std::erase_if(connections_,
                  [&](const auto& each) { return !each->busy && !each->route.has(authority, certificate); });
    auto idle = std::ranges::find_if(connections_, [](const auto& each) { return !each->busy; });
    if (idle == connections_.end()) {
      idle =
          connections_.insert(idle, std::make_unique<Connection>(Connection{Route(access_, authority, certificate)}));
    }
    (*idle)->busy = true;
    return {idle->get(), [this](Connection* connection) {
              const std::lock_guard returning(mutex_);
              connection->busy = false;
            }};
  }

  bool stopped() {
    const std::lock_guard lock(mutex_);
    return stopped_;
  }

  Identity present_identity() {
    if (!access_.plugin) return {access_.token.read(), access_.certificate.read(), access_.key.read()};
    if (!access_.login) fail("this program runs no credential plugin");
    return access_.login->identity(access_, [this](std::chrono::milliseconds duration) { return pause(duration); });
  }

  void exchange(Connection& connection, const Identity& identity, Receiver& receiver) {
    const Call& call = receiver.call;
    CURL* handle = connection.easy.get();
    const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
        curl_slist_append(nullptr, fmt::format("Content-Type: {}", call.content_type).c_str()), curl_slist_free_all);
    if (!call.header.empty()) curl_slist_append(headers.get(), call.header.c_str());
    std::string detail(CURL_ERROR_SIZE, '\0');
    curl_easy_reset(handle);
    connection.route.apply(handle, call.path, identity, headers.get());
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, call.method);
    if (!call.body.empty()) curl_easy_setopt(handle, CURLOPT_POSTFIELDS, call.body.c_str());
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers.get());
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "rocport");
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, static_cast<long>(call.timeout.count()));
    // A quiet watch looks like a dead server; only the kernel's probes tell them apart.
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, 15L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, 5L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, Receiver::on_data);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &receiver);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
    const CURLcode result = transfer(connection);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, nullptr);
    if (receiver.failure) std::rethrow_exception(receiver.failure);
    if (result != CURLE_OK) {
      fail("no answer from {} to {} {}: {}", printable(access_.server), call.method, call.path,
           printable(detail.front() != '\0' ? detail.c_str() : curl_easy_strerror(result)));
    }
  }

  CURLcode transfer(Connection& connection) {
    CURLM* multi = connection.multi.get();
    curl_multi_add_handle(multi, connection.easy.get());
    int running = 0;
    while (!stopped() && curl_multi_perform(multi, &running) == CURLM_OK && running > 0) {
      curl_multi_poll(multi, nullptr, 0, std::chrono::milliseconds(kRequestTimeout).count(), nullptr);
    }
    const CURLMsg* done = curl_multi_info_read(multi, &running);
    const CURLcode result = done != nullptr ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl_multi_remove_handle(multi, connection.easy.get());
    return result;
  }

  const ApiAccess access_;
  std::mutex mutex_;
  std::condition_variable stopping_;
  bool stopped_ = false;
  std::vector<std::unique_ptr<Connection>> connections_;
};

std::string url_encoded(std::string_view text) {
  if (text.empty()) return "";
  const std::unique_ptr<char, decltype(&curl_free)> encoded(
      curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl_free);
  if (!encoded) fail("{} is too long for an address", quote(text));
  return encoded.get();
}

ApiClient::ApiClient(ApiAccess access) : transport_(std::make_unique<Transport>(std::move(access))) {}

ApiClient::~ApiClient() = default;

Json ApiClient::get(const std::string& path) {
  return transport_->fetch({.path = path});
}

std::string ApiClient::get_bytes(const std::string& path, const std::string& header) {
  if (printable(header) != header) fail("a header for {} has a control character in it", path);
  return transport_->perform({.path = path, .header = header});
}

Json ApiClient::create(const std::string& path, const Json& object) {
  return transport_->fetch({.method = "POST", .path = path, .body = dump_json(object)});
}

Json ApiClient::replace(const std::string& path, const Json& object) {
  return transport_->fetch({.method = "PUT", .path = path, .body = dump_json(object)});
}

bool ApiClient::remove(const std::string& path) {
  try {
    transport_->perform({.method = "DELETE", .path = path});
    return true;
  } catch (const ApiError& error) {
    if (error.status() != kNotFound) throw;
    return false;
  }
}

Json ApiClient::patch(const std::string& path, const Json& changes) {
  return transport_->fetch(
      {.method = "PATCH", .path = path, .body = dump_json(changes), .content_type = "application/merge-patch+json"});
}

Json ApiClient::patch_by_key(const std::string& path, const Json& changes) {
  return transport_->fetch({.method = "PATCH",
                            .path = path,
                            .body = dump_json(changes),
                            .content_type = "application/strategic-merge-patch+json"});
}

void ApiClient::watch(const std::string& path, std::string& version, std::chrono::seconds duration,
                      const std::function<void(std::string_view type, const Json& object)>& on_change) {
  const auto on_line = [&](std::string_view line) {
    const Json event = parse_json(line, "an event from the API server");
    const std::string_view type = text_member(event, "type");
    const Json& object = member(event, "object");
    if (type == "ERROR") {
      throw ApiError(
          fmt::format("the API server ended the watch of {}: {}", path, printable(text_member(object, "message"))),
          whole_number<int>(member(object, "code")).value_or(0));
    }
    const std::string_view reached = text_member(member(object, "metadata"), "resourceVersion");
    if (reached.empty()) fail("an event in the watch of {} has no resourceVersion", path);
    if (type != "BOOKMARK") on_change(type, object);
    version = reached;
  };
  const std::string query = fmt::format("watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                        duration.count(), url_encoded(version));
  transport_->perform({.path = with_query(path, query), .timeout = duration + kRequestTimeout, .on_line = on_line});
}

void ApiClient::stop() {
  transport_->stop();
}

bool ApiClient::pause(std::chrono::microseconds duration) {
  return transport_->pause(duration);
}

std::string list_in_pages(const std::function<Json(const std::string& path)>& get, const std::string& path,
                          const std::function<void(const Json& item)>& on_item) {
  for (std::string next;;) {
    const Json page = get(with_query(path, fmt::format("limit={}{}", kItemsInPage, next)));
    const Json& metadata = member(page, "metadata");
    const std::string_view version = text_member(metadata, "resourceVersion");
    if (version.empty()) fail("the API server's answer to {} is not a list", path);
    for (const Json& item : member(page, "items")) on_item(item);
    if (text_member(metadata, "continue").empty()) return std::string(version);
    next = "&continue=" + url_encoded(text_member(metadata, "continue"));
  }
}

}  // namespace rocport::kube
