#include "cdi/generate.hpp"

#include <unistd.h>

#include "cdi/spec.hpp"
#include "cdi/spec_file.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cdi {

WantedSpec wanted_cdi_spec(const HostPaths& paths, const std::string& hook_path) {
  const Settings settings = read_settings(paths.settings);
  const Inventory inventory = read_inventory(paths, settings.card_nodes ? Detail::cards : Detail::render_nodes);
  require_none_hidden(inventory);
  if (inventory.gpus.empty()) return {.why_none = why_no_gpus(inventory)};
  return {.text = cdi_spec_text(inventory, settings, hook_path)};
}

std::string apply_cdi_spec(const std::string& path, const WantedSpec& wanted) {
  const std::string shown = printable(path);
  if (wanted.text) return install_cdi_spec(path, *wanted.text) ? "Wrote " + shown : shown + " is up to date";
  if (!status_of(path)) return "No CDI spec is needed: " + wanted.why_none;
  if (!read_spec_file(path).calls_our_hook) fail("{} is not a spec of rocport's, so it is left alone", shown);
  if (unlink(real_path(path).value_or(path).c_str()) != 0) fail_errno("cannot remove {}", shown);
  return fmt::format("Removed {}: {}", shown, wanted.why_none);
}

}  // namespace rocport::cdi
