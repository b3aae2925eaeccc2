#include <unistd.h>

#include <thread>

#include "cdi/spec_file.hpp"
#include "cli/cards.hpp"
#include "cli/commands.hpp"
#include "cli/partition/change.hpp"
#include "cli/partition/kept.hpp"
#include "cli/partition/modes.hpp"
#include "cli/vfio/card.hpp"
#include "core/config/settings.hpp"
#include "core/sys/json.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// At boot the driver takes some seconds for each card.
constexpr std::chrono::seconds kDriverPatience{120};

struct PartitionOptions {
  std::string gpus;
  std::string mode;
  bool dry_run = false;
  bool persist = false;
  bool forget = false;
  bool restore = false;
  bool json = false;
};

std::vector<CardModes> modes_of(const HostPaths& paths, const Inventory& inventory, const std::string& selector) {
  std::vector<CardModes> cards;
  for (const std::string& address : cards_meant_by(selector, inventory)) {
    cards.push_back(read_card_modes(paths, *gpus_of_card(inventory, address).front().card));
  }
  return cards;
}

std::string indices_text(const std::vector<Gpu>& gpus) {
  const std::string first = std::to_string(gpus.front().index);
  return gpus.size() == 1 ? first : fmt::format("{}-{}", first, gpus.back().index);
}

void show_modes(const HostPaths& paths, const PartitionOptions& options) {
  const Inventory inventory = read_inventory(paths);
  KeptModes kept = read_kept_modes(paths);
  Json json;
  json["cards"] = Json::array();
  std::vector<std::vector<std::string>> rows = {{"CARD", "GPUS", "COMPUTE", "CHOICES", "MEMORY", "CHOICES", "AT BOOT"}};
  for (const CardModes& card : modes_of(paths, inventory, options.gpus.empty() ? "all" : options.gpus)) {
    const std::vector<Gpu> gpus = gpus_of_card(inventory, card.address);
    rows.push_back({card.address, indices_text(gpus), card.compute, join(card.compute_choices, ","), card.memory,
                    join(card.memory_choices, ","), kept[card.address].mode});
    std::ranges::replace(rows.back(), "", "-");
    Json& entry = json["cards"].emplace_back();
    entry["pci_address"] = card.address;
    for (const Gpu& gpu : gpus) entry["gpus"].push_back(gpu.name);
    entry["compute_partition"] = or_null(card.compute);
    entry["available_compute_partitions"] = card.compute_choices;
    entry["memory_partition"] = or_null(card.memory);
    entry["available_memory_partitions"] = card.memory_choices;
    entry["at_boot"] = or_null(kept[card.address].mode);
  }
  print(options.json ? dump_json(json, 2) + "\n" : aligned_table(rows));
}

Fd take_turn_at_cards(const HostPaths& paths, std::chrono::seconds patience) {
  if (geteuid() != 0) fail("only root can change a mode, or see all that uses a card; run it with sudo");
  return lock_file(paths.node_records() + "/partition.lock", patience);
}

void change_mode(const HostPaths& paths, const CardModes& card, const std::string& mode) {
  if (card.compute == mode) return print(fmt::format("{} is already in {}.\n", card.address, mode));
  const bool had_spec = cdi::has_installed_spec();
  const ModeChange change(paths, card.address);
  change.request(mode);
  try {
    const std::vector<Gpu> gpus = change.await_gpus(mode);
    refresh_spec(paths, had_spec);
    print(fmt::format("{} is now in {}, as GPU{} {}.\n", card.address, mode, gpus.size() == 1 ? "" : "s",
                      indices_text(gpus)));
  } catch (const Error&) {
    refresh_spec(paths, had_spec);
    throw;
  }
}

void warn_of_pools(const HostPaths& paths) try {
  const auto will_move = [](const Selector::Entry& entry) { return entry.first || entry.partition; };
  for (const Pool& pool : read_settings(paths.settings).pools) {
    const auto entry = std::ranges::find_if(pool.gpus.entries, will_move);
    if (entry == pool.gpus.entries.end()) continue;
    log_event("a pool of {} names {}, which can mean another GPU once a card has changed; name cards by PCI address",
              paths.settings, quote(entry->text));
  }
} catch (const Error& error) {
  log_line(error.what());
}

// Nothing is changed unless every card can be.
void set_modes(const HostPaths& paths, const PartitionOptions& options) {
  const std::string mode = parse_mode(options.mode);
  const Fd turn = is_memory_mode(mode) ? Fd() : take_turn_at_cards(paths, std::chrono::seconds(60));
  const Inventory inventory = read_inventory(paths);
  std::vector<CardModes> cards = modes_of(paths, inventory, options.gpus);
  const auto has_no_modes = [](const CardModes& card) { return card.compute.empty() && card.compute_choices.empty(); };
  if (parse_selector(options.gpus).kind == Selector::Kind::all && !std::ranges::all_of(cards, has_no_modes)) {
    std::erase_if(cards, has_no_modes);
  }
  for (const CardModes& card : cards) require_mode(card, mode);
  if (is_memory_mode(mode)) {
    std::erase_if(cards, [&](const CardModes& card) { return card.memory == mode; });
    return print(cards.empty() ? fmt::format("The memory mode is already {}.\n", mode)
                               : memory_mode_steps(paths, cards, mode));
  }
  KeptModes kept = read_kept_modes(paths);
  const auto changes = [&](const CardModes& card) { return card.compute != mode; };
  for (const CardModes& card : cards) {
    if (changes(card)) require_no_users(paths, inventory, card.address);
    if (changes(card) && options.dry_run) require_no_pods(paths, card.address);
  }
  if (std::ranges::any_of(cards, changes)) warn_of_pools(paths);
  for (const CardModes& card : cards) {
    if (options.dry_run && changes(card)) {
      print(fmt::format("Would change {} from {} to {}.\n", card.address, card.compute, mode));
    } else {
      change_mode(paths, card, mode);
    }
    if (options.persist) {
      kept[card.address] = {pci_id_of(read_pci_device(paths, card.address)), mode};
      if (!options.dry_run) write_kept_modes(paths, kept);
      print(fmt::format("{} {} for it at each boot.\n", options.dry_run ? "Would set" : "Will set", mode));
    } else if (kept.contains(card.address) && kept[card.address].mode != mode) {
      log_event("{} returns to {} at the next boot; use --persist or --forget", card.address, kept[card.address].mode);
    }
  }
}

void forget_modes(const HostPaths& paths, const std::string& selector) {
  const Fd turn = take_turn_at_cards(paths, std::chrono::seconds(60));
  KeptModes kept = read_kept_modes(paths);
  // An address, or "all", also reaches a card that is no longer there.
  const Selector parsed = parse_selector(selector);
  const bool by_address = parsed.kind == Selector::Kind::all ||
                          (!parsed.entries.empty() && std::ranges::all_of(parsed.entries, [&](const auto& entry) {
                            return kept.contains(entry.pci_address) && !entry.partition;
                          }));
  const auto present = by_address ? std::set<std::string>() : cards_meant_by(selector, read_inventory(paths));
  const std::size_t count = std::erase_if(kept, [&](const auto& each) {
    return by_address ? selects(parsed, {.pci_address = each.first}) : present.contains(each.first);
  });
  write_kept_modes(paths, kept);
  print(fmt::format("Forgot the mode of {} card{}.\n", count, count == 1 ? "" : "s"));
}

void restore_mode(const HostPaths& paths, const std::string& address, const KeptMode& kept,
                  std::chrono::steady_clock::time_point deadline) {
  const PciDevice device = read_pci_device(paths, address);
  if (pci_id_of(device) != kept.device) {
    fail("{} is not the {} that it was; run `rocport partition {} --forget`", address, kept.device, address);
  }
  if (device.driver == kVfioDriver) return print(fmt::format("{} is passed through, and left as it is.\n", address));
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    const Inventory inventory = read_inventory(paths, Detail::full, kDriverPatience);
    if (const std::vector<Gpu> gpus = gpus_of_card(inventory, address); !gpus.empty()) {
      const CardModes card = read_card_modes(paths, *gpus.front().card);
      // The driver makes these files after the card's first KFD node.
      if (!card.compute_choices.empty() || std::chrono::steady_clock::now() > deadline) {
        require_mode(card, kept.mode);
        return change_mode(paths, card, kept.mode);
      }
    }
    if (std::chrono::steady_clock::now() > deadline) fail("{} has no GPU; see `rocport doctor`", address);
  }
}

// A card that fails does not keep the others from their modes.
void restore_modes(const HostPaths& paths) {
  const Fd turn = take_turn_at_cards(paths, kDriverPatience);
  const auto deadline = std::chrono::steady_clock::now() + kDriverPatience;
  bool failed = false;
  for (const auto& [address, kept] : read_kept_modes(paths)) {
    try {
      restore_mode(paths, address, kept, deadline);
    } catch (const Error& error) {
      log_line(error.what());
      failed = true;
    }
  }
  if (failed) throw CLI::RuntimeError(1);
}

}  // namespace

void define_partition(CLI::App& command) {
  static PartitionOptions options;
  CLI::Option* gpus = command.add_option("GPU", options.gpus, "A selector; a partition stands for its card");
  CLI::Option* mode = command.add_option("MODE", options.mode, "SPX, DPX, TPX, QPX or CPX, or a memory mode");
  command.add_flag("--dry-run", options.dry_run, "Check and tell, and change nothing")->needs(mode);
  command.add_flag("--persist", options.persist, "Set the mode again at each boot")->needs(mode);
  CLI::Option* json = command.add_flag("--json", options.json, "Print the modes as JSON")->excludes(mode);
  command.add_flag("--forget", options.forget, "Set no mode at boot any more")->needs(gpus)->excludes(mode, json);
  command.add_flag("--restore", options.restore, "Set the modes that are kept, as at boot")->excludes(gpus, json);
  command.callback([mode] {
    const HostPaths paths;
    if (options.restore) return restore_modes(paths);
    if (options.forget) return forget_modes(paths, options.gpus);
    mode->count() == 0 ? show_modes(paths, options) : set_modes(paths, options);
  });
}

}  // namespace rocport::cli
