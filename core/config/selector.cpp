#include "core/config/selector.hpp"

#include <algorithm>

#include <set>
#include "core/sys/error.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

constexpr std::size_t kLongestSelector = 4096;

// "0000:3d:00.0" or "3d:00.0", with `separator` for the colons.
std::optional<std::string> parse_pci_address(std::string_view text, char separator) {
  std::vector<std::string_view> fields = split(take_field(text, '.'), separator);
  if (fields.size() == 2) fields.insert(fields.begin(), "0");
  if (fields.size() != 3) return std::nullopt;
  const auto domain = parse_number<std::uint32_t>(fields[0], 16);
  const auto bus = parse_number<std::uint8_t>(fields[1], 16);
  const auto device = parse_number<std::uint8_t>(fields[2], 16);
  const auto function = parse_number<std::uint8_t>(text, 8);
  if (!domain || !bus || !device || !function) return std::nullopt;
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", *domain, *bus, *device, *function);
}

bool parse_place(std::string_view text, Selector::Entry& entry) {
  const bool is_name = text.starts_with("pci-");
  if (is_name) text.remove_prefix(4);
  if (const std::size_t suffix = text.rfind("-p"); is_name && suffix != std::string_view::npos) {
    entry.partition = parse_number<unsigned>(text.substr(suffix + 2));
    if (!entry.partition) return false;
    text = text.substr(0, suffix);
  }
  entry.pci_address = parse_pci_address(text, is_name ? '-' : ':').value_or("");
  return !entry.pci_address.empty();
}

bool parse_unique_id(std::string_view text, Selector::Entry& entry) {
  const std::size_t prefix = text.starts_with("0x") ? 2 : text.starts_with("gpu-") ? 4 : 0;
  // AMD's toolkit takes a bare id too, if it is too long for an index.
  if (prefix == 0 && text.size() <= 8) return false;
  entry.unique_id = parse_number(text.substr(prefix), 16).value_or(0);
  return entry.unique_id != 0;
}

bool parse_target(std::string_view text, Selector::Entry& entry) {
  entry.gfx_target = text;
  return text.starts_with("gfx") && parse_number<std::uint16_t>(text.substr(3), 16).has_value();
}

bool parse_indices(std::string_view text, Selector::Entry& entry) {
  const std::size_t dash = text.find('-');
  entry.first = parse_number<unsigned>(trim(text.substr(0, dash)));
  const auto last = dash == std::string_view::npos ? entry.first : parse_number<unsigned>(trim(text.substr(dash + 1)));
  entry.last = last.value_or(0);
  return entry.first && last && *entry.first <= *last && *last < kMostGpus;
}

Selector::Entry parse_entry(std::string_view given, std::string_view whole) {
  if (given.empty()) fail("the GPU selector {} has an empty entry", quote(whole));
  for (const auto parse : {parse_place, parse_unique_id, parse_target, parse_indices}) {
    Selector::Entry entry{.text = std::string(given)};
    if (parse(lower_case(given), entry)) return entry;
  }
  fail(
      "{} is not a GPU selector; use all, none, any:N, or a comma list of indices, rising ranges, PCI addresses, "
      "names, unique ids and targets as `rocport list` shows them",
      quote(given));
}

bool matches(const Selector::Entry& entry, const Gpu& gpu) {
  if (entry.first) return gpu.index >= *entry.first && gpu.index <= entry.last;
  if (!entry.gfx_target.empty()) return gpu.gfx_target == entry.gfx_target;
  if (entry.unique_id != 0) return gpu.unique_id == entry.unique_id;
  return gpu.pci_address == entry.pci_address && (!entry.partition || gpu.partition == entry.partition);
}

void require_match(const Selector::Entry& entry, const Inventory& inventory) {
  const auto found = std::ranges::count_if(inventory.gpus, [&](const Gpu& gpu) { return matches(entry, gpu); });
  if (entry.first ? found == entry.last - *entry.first + 1 : found != 0) return;
  if (!entry.gfx_target.empty()) {
    std::set<std::string> targets;
    for (const Gpu& gpu : inventory.gpus) targets.insert(gpu.gfx_target.empty() ? "unknown" : gpu.gfx_target);
    fail("{} matches no GPU: this host's targets are {}", quote(entry.text),
         join({targets.begin(), targets.end()}, ", "));
  }
  for (const UnavailableGpu& absent : inventory.unavailable) {
    const bool meant = entry.first ? absent.index >= entry.first && absent.index <= entry.last
                                   : absent.name == stable_name(entry.pci_address, entry.partition);
    if (meant) fail("{} names {}, which is not offered: {}", quote(entry.text), absent.name, absent.reason);
  }
  fail("{} {}: this host has {} (indices {} to {}); see `rocport list`", quote(entry.text),
       found == 0 ? "matches no GPU" : "reaches past the last GPU", inventory.gpus.size(), inventory.gpus.front().index,
       inventory.gpus.back().index);
}

}  // namespace

bool asks_for_nothing(std::string_view text) {
  const std::string word = lower_case(trim(text));
  return word.empty() || word == "none" || word == "void";
}

Selector parse_selector(std::string_view text) {
  if (text.size() > kLongestSelector) fail("the GPU selector is longer than the limit of {} bytes", kLongestSelector);
  const std::string word = lower_case(trim(text));
  if (asks_for_nothing(word)) return {};
  if (word == "all") return {.kind = Selector::Kind::all};
  if (word.starts_with("any:")) {
    const unsigned count = parse_number<unsigned>(trim(std::string_view(word).substr(4))).value_or(0);
    if (count == 0 || count > kMostGpus) fail("{} needs a count from 1 to {}, as in any:2", quote(text), kMostGpus);
    return {.kind = Selector::Kind::any, .count = count};
  }
  Selector selector{.kind = Selector::Kind::listed};
  for (const std::string_view entry : split(text, ',')) selector.entries.push_back(parse_entry(trim(entry), text));
  return selector;
}

bool selects(const Selector& selector, const Gpu& gpu) {
  return selector.kind == Selector::Kind::all ||
         std::ranges::any_of(selector.entries, [&](const Selector::Entry& entry) { return matches(entry, gpu); });
}

bool singles_out(const Selector& selector, const Gpu& gpu) {
  return std::ranges::any_of(selector.entries,
                             [&](const auto& entry) { return entry.gfx_target.empty() && matches(entry, gpu); });
}

std::vector<Gpu> select_gpus(const Selector& selector, const Inventory& inventory) {
  std::vector<Gpu> chosen;
  if (selector.kind == Selector::Kind::none) return chosen;
  if (inventory.gpus.empty()) fail("no GPU can be given: {}", why_no_gpus(inventory));
  for (const Selector::Entry& entry : selector.entries) require_match(entry, inventory);
  chosen.reserve(inventory.gpus.size());
  for (const Gpu& gpu : inventory.gpus) {
    if (selects(selector, gpu)) chosen.push_back(gpu);
  }
  return chosen;
}

}  // namespace rocport::core
