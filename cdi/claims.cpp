#include "cdi/claims.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/lock.hpp"

namespace rocport::cdi {
namespace {

constexpr unsigned kMostClaims = 8;

std::string claim_path(const HostPaths& paths, unsigned slot) {
  return fmt::format("{}/cdi-writer-{}", paths.node_records(), slot);
}

}  // namespace

SpecTerms agreed_terms(const std::vector<Claim>& claims, const Settings& settings) {
  if (const auto flagged = std::ranges::find(claims, true, &Claim::by_flag); flagged != claims.end()) {
    return flagged->terms;
  }
  return {settings.hook_path.empty() ? claims.front().terms.hook_path : settings.hook_path, settings.card_nodes,
          claims.back().terms.kept_back};
}

std::vector<Claim> live_claims(const HostPaths& paths, const std::string& spec) {
  std::vector<Claim> claims;
  for (unsigned slot = 0; slot < kMostClaims; ++slot) {
    const Fd file = open_if_held(claim_path(paths, slot));
    if (!file) continue;
    // One that is still empty is being made.
    const Json json = parse_json_loosely(read_all(file.get(), kMiB, "a claim")).value_or(Json());
    Claim claim{std::string(text_member(json, "spec")),
                {std::string(text_member(json, "hook_path")), member(json, "card_nodes") == 1},
                member(json, "by_flag") == 1};
    for (const Json& name : member(json, "kept_back")) {
      if (name.is_string()) claim.terms.kept_back.push_back(name.get<std::string>());
    }
    const bool is_on_it = same_path(parent_of(claim.spec), parent_of(spec)) && base_name(claim.spec) == base_name(spec);
    if (is_on_it && claim.terms.hook_path.starts_with('/')) claims.push_back(std::move(claim));
  }
  return claims;
}

void HeldClaim::publish(const HostPaths& paths, const Claim& claim) {
  if (const auto status = status_of(path_); file_ && (!status || !same_file(*status, status_of(file_)))) file_ = {};
  for (unsigned slot = 0; !file_; ++slot) {
    if (slot == kMostClaims) fail("{} other daemons keep a CDI spec", kMostClaims);
    path_ = claim_path(paths, slot);
    if (!open_if_held(path_)) file_ = create_held(path_);
    text_.clear();
  }
  // In place, since the lock is on this file. Readers ignore what a longer text has left after the end.
  const std::string text = dump_json({{"spec", claim.spec},
                                      {"hook_path", claim.terms.hook_path},
                                      {"card_nodes", +claim.terms.card_nodes},
                                      {"by_flag", +claim.by_flag},
                                      {"kept_back", claim.terms.kept_back}});
  if (text == text_) return;
  if (pwrite(file_.get(), text.data(), text.size(), 0) != std::ssize(text)) fail_errno("cannot write {}", path_);
  text_ = text;
}

}  // namespace rocport::cdi
