#include "cdi/writer.hpp"

#include <utility>

#include "cdi/spec.hpp"
#include "cdi/spec_file.hpp"
#include "core/grant/edits.hpp"
#include "core/holdings/node_records.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cdi {

bool install_cdi_spec(const std::string& path, const std::string& text, Lasting lasting) {
  constexpr mode_t readable = 0644;
  const auto old = status_of(path);
  if (old && !S_ISREG(old->st_mode)) fail("cannot write a CDI spec to {}: it is not an ordinary file", path);
  if (old && (old->st_mode & 07777) == readable && std::cmp_equal(old->st_size, text.size()) &&
      read_file_if_present(path, text.size()) == text) {
    return false;
  }
  make_directories(parent_of(path));
  write_atomically(path, text, {.mode = readable, .keep_attributes = false, .durable = lasting == Lasting::for_good});
  return true;
}

namespace {

SpecTerms terms_for(const HostPaths& paths, const Wish& own, const Settings& settings) {
  std::vector<Wish> wishes = live_wishes(paths, own.spec);
  wishes.push_back(own);
  return agreed_terms(wishes, settings);
}

}  // namespace

WantedSpec wanted_cdi_spec(const HostPaths& paths, const std::string& path) {
  const Settings settings = read_settings(paths.settings);
  Wish own{path, {sibling_program(kHookProgram)}};
  const bool card_nodes = terms_for(paths, own, settings).card_nodes;
  const Inventory inventory = read_inventory(paths, card_nodes ? Detail::cards : Detail::render_nodes);
  require_none_hidden(inventory);
  record_numbering(paths, inventory);
  if (inventory.gpus.empty()) return {.why_none = why_no_gpus(inventory)};
  own.terms.kept_back = kept_back(settings.pools, inventory.gpus);
  return {.text = cdi_spec_text(inventory, terms_for(paths, own, settings))};
}

std::string apply_cdi_spec(const std::string& path, const WantedSpec& wanted) {
  const std::string shown = printable(path);
  if (wanted.text) return install_cdi_spec(path, *wanted.text) ? "Wrote " + shown : shown + " is up to date";
  if (!status_of(path)) return "No CDI spec is needed: " + wanted.why_none;
  if (!read_spec_file(path).calls_our_hook) fail("{} is not a spec of rocport's, so it is left alone", shown);
  remove_file(real_path(path).value_or(path));
  return fmt::format("Removed {}: {}", shown, wanted.why_none);
}

std::string SpecKeeper::keep(const Inventory& inventory, const Settings& settings) {
  const bool by_flag = !hook_flag_.empty();
  const Wish own{path_,
                 {by_flag ? hook_flag_ : sibling_program(kHookProgram), settings.card_nodes,
                  kept_back(settings.pools, inventory.gpus)},
                 by_flag};
  try {
    wish_.publish(paths_, own);
    unheard_.clear();
  } catch (const Error& error) {
    if (by_flag) {
      unheard_.say(fmt::format("{}; other writers of the CDI spec will not know of --hook-path", error.what()));
    }
  }
  const SpecTerms terms = terms_for(paths_, own, settings);
  if (by_flag && terms.hook_path != hook_flag_) {
    outranked_.say(
        fmt::format("the CDI spec keeps the hook {}, which another daemon was given; set hook_path in {} instead",
                    terms.hook_path, paths_.settings));
  } else {
    outranked_.clear();
  }
  if (inventory.gpus.empty()) {
    apply_cdi_spec(path_, {});
  } else if (install_cdi_spec(path_, cdi_spec_text(inventory, terms))) {
    log_event("wrote the CDI spec {}", path_);
  }
  return terms.hook_path;
}

}  // namespace rocport::cdi
