#include "agent/usage_route.hpp"

#include <memory>
#include <mutex>

#include "core/sys/text.hpp"
#include "usage/answer.hpp"

namespace rocport::agent {
namespace {

constexpr unsigned kBadRequest = 400;
constexpr unsigned kForbidden = 403;

std::string answer_query(const std::string& ledger, const http::HttpRequest& request,
                         const usage::Unwritten& unwritten) {
  const usage::Period period = usage::parse_period(request.argument("from"), request.argument("to"));
  if (const std::string_view boots = request.argument("boots"); !boots.empty()) {
    const std::vector<std::string_view> each = split(boots, ',');
    return usage::counted_answer(ledger, period, std::set<std::string>(each.begin(), each.end()));
  }
  return usage::usage_answer(ledger, {period, usage::parse_grouping(request.argument("by"))}, unwritten);
}

}  // namespace

http::HttpRoute usage_route(const std::string& ledger, ClusterLink& cluster,
                            const std::function<usage::Unwritten()>& unwritten) {
  // One answer is in memory at a time.
  const auto turn = std::make_shared<std::mutex>();
  return {"GET", "/usage", [=, &cluster](const http::HttpRequest& request) -> http::HttpResponse {
            const std::string refusal = cluster.refuse_reader(request.header);
            if (!refusal.empty()) return {.status = kForbidden, .body = refusal + "\n"};
            const std::scoped_lock lock(*turn);
            try {
              return {.content_type = "application/octet-stream", .body = answer_query(ledger, request, unwritten())};
            } catch (const UsageError& error) {
              return {.status = kBadRequest, .body = fmt::format("{}\n", error.what())};
            }
          }};
}

}  // namespace rocport::agent
