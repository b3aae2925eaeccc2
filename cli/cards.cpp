#include "cli/cards.hpp"

#include "cdi/spec_file.hpp"
#include "cdi/writer.hpp"
#include "core/config/selector.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {

std::set<std::string> cards_meant_by(std::string_view selector, const Inventory& inventory) {
  const Selector parsed = parse_selector(selector);
  if (parsed.kind == Selector::Kind::none || parsed.kind == Selector::Kind::any) {
    fail("{} names no particular GPU; see `rocport list`", quote(selector));
  }
  if (inventory.gpus.empty()) fail("there is no GPU: {}", why_no_gpus(inventory));
  std::set<std::string> cards;
  for (const Gpu& gpu : select_gpus(parsed, inventory)) cards.insert(gpu.pci_address);
  return cards;
}

void refresh_spec(const HostPaths& paths, bool even_if_missing) {
  try {
    const std::string path = cdi::installed_cdi_spec();
    if (!even_if_missing && !status_of(path)) return;
    log_line(cdi::apply_cdi_spec(path, cdi::wanted_cdi_spec(paths, path)));
  } catch (const Error& error) {
    log_event("the CDI spec is stale ({}); run `rocport cdi generate`", error.what());
  }
}

}  // namespace rocport::cli
