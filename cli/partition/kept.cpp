#include "cli/partition/kept.hpp"

#include "cli/partition/modes.hpp"
#include "cli/vfio/boot_file.hpp"
#include "core/config/selector.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "core/sys/toml.hpp"

namespace rocport::cli {
namespace {

std::pair<std::string, KeptMode> parse_kept_entry(std::string_view key, const toml::node& value) {
  const Selector card = parse_selector(key);
  const toml::node_view entry(value);
  const std::string device = lower_case(trim(entry["device"].value_or("")));
  std::string_view id = device;
  const bool is_id = device.size() == 9 && parse_number(take_field(id, ':'), 16) && parse_number(id, 16);
  if (card.entries.size() != 1 || card.entries.front().pci_address.empty() || card.entries.front().partition ||
      !is_id || value.as_table()->size() != 2) {
    fail(R"(an entry is as "0000:10:00.0" = {{ device = "1002:74a1", mode = "CPX" }})");
  }
  const std::string mode = parse_mode(entry["mode"].value_or(""));
  if (is_memory_mode(mode)) fail("only a compute mode can be kept; a card keeps its memory mode by itself");
  return {card.entries.front().pci_address, {device, mode}};
}

std::string kept_modes_path(const HostPaths& paths) {
  return parent_of(paths.settings) + "/partitions.toml";
}

}  // namespace

KeptModes parse_kept_modes(std::string_view text, std::string_view name) {
  KeptModes modes;
  const toml::table table = parse_toml(text, name);
  for (const auto& [key, value] : table) {
    try {
      if (!modes.insert(parse_kept_entry(key.str(), value)).second) fail("the card is named twice");
    } catch (const Error& error) {
      fail("{}, line {}: {}", name, key.source().begin.line, error.what());
    }
  }
  return modes;
}

KeptModes read_kept_modes(const HostPaths& paths) {
  const std::string path = kept_modes_path(paths);
  return parse_kept_modes(read_file_if_present(path, kMiB).value_or(""), path);
}

void write_kept_modes(const HostPaths& paths, const KeptModes& modes) {
  if (modes == read_kept_modes(paths)) return;
  const std::string path = kept_modes_path(paths);
  if (modes.empty()) return put_boot_file({path, std::nullopt});
  std::string text =
      "# Compute modes to set at boot. `rocport partition --persist` and `--forget` rewrite this file.\n";
  for (const auto& [address, kept] : modes) {
    text += fmt::format("\"{}\" = {{ device = \"{}\", mode = \"{}\" }}\n", address, kept.device, kept.mode);
  }
  put_boot_file({path, text});
}

}  // namespace rocport::cli
