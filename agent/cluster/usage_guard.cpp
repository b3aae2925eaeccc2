#include "agent/cluster/usage_guard.hpp"

#include <algorithm>

#include "core/sys/json.hpp"
#include "core/sys/text.hpp"
#include "kube/usage_access.hpp"

namespace rocport::agent {

std::string refuse_usage_reader(kube::ApiClient& api, const std::string& node, std::string_view token) {
  const Json audience = kube::usage_audience(node);
  Json review;
  review["spec"]["token"] = token;
  review["spec"]["audiences"] = Json::array({audience});
  const Json identity = member(api.create("/apis/authentication.k8s.io/v1/tokenreviews", review), "status");
  // An authenticator that knows no audiences leaves ours out.
  const Json& audiences = member(identity, "audiences");
  if (member(identity, "authenticated") != true || std::count(audiences.begin(), audiences.end(), audience) == 0) {
    return fmt::format("the token is not valid for node {}", node);
  }
  const Json& user = member(identity, "user");
  Json question;
  Json& spec = question["spec"];
  spec["resourceAttributes"] = {{"verb", "get"}, {"group", "rocport"}, {"resource", "usage"}};
  spec["user"] = member(user, "username");
  for (const char* key : {"uid", "groups", "extra"}) spec[key] = member(user, key);
  const Json verdict = api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", question);
  if (member(member(verdict, "status"), "allowed") == true) return "";
  return fmt::format("{} may not get usage in the API group rocport", quote(text_member(user, "username")));
}

}  // namespace rocport::agent
