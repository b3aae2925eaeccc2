#include "cdi/terms.hpp"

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

constexpr unsigned kMostWishes = 8;

std::string wish_path(const HostPaths& paths, unsigned slot) {
  return fmt::format("{}/cdi-writer-{}", paths.node_records(), slot);
}

}  // namespace

SpecTerms agreed_terms(const std::vector<Wish>& wishes, const Settings& settings) {
  if (const auto flagged = std::ranges::find(wishes, true, &Wish::by_flag); flagged != wishes.end()) {
    return flagged->terms;
  }
  return {settings.hook_path.empty() ? wishes.front().terms.hook_path : settings.hook_path, settings.card_nodes,
          wishes.back().terms.kept_back};
}

std::vector<Wish> live_wishes(const HostPaths& paths, const std::string& spec) {
  std::vector<Wish> wishes;
  for (unsigned slot = 0; slot < kMostWishes; ++slot) {
    const Fd file = open_if_held(wish_path(paths, slot));
    if (!file) continue;
    // One that is still empty is being made.
    const Json json = parse_json_loosely(read_all(file.get(), kMiB, wish_path(paths, slot))).value_or(Json());
    Wish wish{std::string(text_member(json, "spec")),
              {std::string(text_member(json, "hook_path")), member(json, "card_nodes") == 1},
              member(json, "by_flag") == 1};
    for (const Json& name : member(json, "kept_back")) {
      if (name.is_string()) wish.terms.kept_back.push_back(name.get<std::string>());
    }
    const bool is_on_it = same_path(parent_of(wish.spec), parent_of(spec)) && base_name(wish.spec) == base_name(spec);
    if (is_on_it && wish.terms.hook_path.starts_with('/')) wishes.push_back(std::move(wish));
  }
  return wishes;
}

void HeldWish::publish(const HostPaths& paths, const Wish& wish) {
  if (const auto status = status_of(path_); file_ && (!status || !same_file(*status, status_of(file_)))) file_ = {};
  for (unsigned slot = 0; !file_; ++slot) {
    if (slot == kMostWishes) fail("{} other daemons keep a CDI spec", kMostWishes);
    path_ = wish_path(paths, slot);
    if (!open_if_held(path_)) file_ = create_held(path_);
    text_.clear();
  }
  // In place, since the lock is on this file. Readers ignore what a longer text has left after the end.
  const std::string text = dump_json({{"spec", wish.spec},
                                      {"hook_path", wish.terms.hook_path},
                                      {"card_nodes", +wish.terms.card_nodes},
                                      {"by_flag", +wish.by_flag},
                                      {"kept_back", wish.terms.kept_back}});
  if (text == text_) return;
  if (pwrite(file_.get(), text.data(), text.size(), 0) != std::ssize(text)) fail_errno("cannot write {}", path_);
  text_ = text;
}

}  // namespace rocport::cdi
