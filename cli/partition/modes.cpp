#include "cli/partition/modes.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// Each of the first four has one partition more than the last. CPX has one for each compute die.
constexpr auto kComputeModes = std::to_array<std::string_view>({"SPX", "DPX", "TPX", "QPX", "CPX"});

bool is_mode(std::string_view word) {
  return is_memory_mode(word) || std::ranges::count(kComputeModes, word) != 0;
}

// A comma list, or a sentence that says there is none.
std::vector<std::string> read_choices(const std::string& path) {
  std::vector<std::string> modes;
  const std::string text = read_attribute(path).value_or("");
  for (const std::string_view word : split(text, ',')) {
    if (is_mode(trim(word))) modes.emplace_back(trim(word));
  }
  return modes;
}

}  // namespace

CardModes read_card_modes(const HostPaths& paths, const Card& card) {
  const std::string folder = paths.pci_device(card.pci_address);
  const auto status = status_of(folder + "/current_compute_partition");
  return {card.pci_address,
          card.compute_partition,
          card.memory_partition,
          read_choices(folder + "/available_compute_partition"),
          read_choices(folder + "/available_memory_partition"),
          status && (status->st_mode & S_IWUSR) != 0};
}

bool is_memory_mode(std::string_view mode) {
  return number_after("NPS", mode).has_value();
}

std::string parse_mode(std::string_view text) {
  std::string mode(trim(text));
  std::ranges::transform(mode, mode.begin(), [](unsigned char each) { return std::toupper(each); });
  if (is_mode(mode)) return mode;
  throw UsageError(fmt::format(
      "{} is not a mode; use SPX, DPX, TPX, QPX or CPX, or a memory mode such as NPS4, one at a time", quote(text)));
}

void require_mode(const CardModes& card, const std::string& mode) {
  const bool is_memory = is_memory_mode(mode);
  if (mode == (is_memory ? card.memory : card.compute)) return;
  if (card.compute_choices.empty() && card.compute.empty()) fail("{} cannot be partitioned", card.address);
  if (!card.is_writable) {
    fail("{} cannot change its modes from here; a virtual function's host sets them", card.address);
  }
  if (card.compute.empty()) fail("{} does not tell its mode, as during a reset; see `rocport health`", card.address);
  const std::vector<std::string>& choices = is_memory ? card.memory_choices : card.compute_choices;
  if (std::ranges::count(choices, mode) != 0) return;
  if (choices.empty()) {
    fail("the driver offers {} no other {} mode{}", card.address, is_memory ? "memory" : "compute",
         is_memory ? "; that takes Linux 6.13 or AMD's own driver" : "");
  }
  fail("{} lacks the mode {}{}; it has {}", card.address, mode,
       is_memory || card.memory.empty() ? "" : " in the memory mode " + card.memory, join(choices, ", "));
}

std::string memory_mode_steps(const HostPaths& paths, const std::vector<CardModes>& cards, const std::string& mode) {
  std::string requests;
  for (const CardModes& card : cards) {
    requests += fmt::format("     echo {} >{}/current_memory_partition\n", mode, paths.pci_device(card.address));
  }
  return fmt::format(
      "Nothing was changed: a memory mode takes a reload of the driver, which stops every GPU of the host. As root:\n"
      "1. Stop all that uses a GPU. On a Kubernetes node, drain it.\n"
      "2. Ask for the mode. It applies to every card of the same XGMI hive, and reads as the old one until the "
      "reload.\n"
      "{}"
      "3. Reload the driver:\n"
      "     modprobe -r amdgpu && modprobe amdgpu\n"
      "4. The driver then chooses a compute mode by itself. Run `rocport partition` to see it, and set another.\n",
      requests);
}

std::vector<Gpu> gpus_of_card(const Inventory& inventory, const std::string& address) {
  std::vector<Gpu> gpus = inventory.gpus;
  std::erase_if(gpus, [&](const Gpu& gpu) { return gpu.pci_address != address; });
  return gpus;
}

bool has_new_gpus(const Inventory& before, const Inventory& now, const std::string& address, const std::string& mode) {
  const auto is_lost = [&](const Gpu& gpu) {
    return gpu.pci_address != address && std::ranges::count(now.gpus, gpu.name, &Gpu::name) == 0;
  };
  const std::vector<Gpu> gpus = gpus_of_card(now, address);
  if (gpus.empty() || !now.unsettled.empty() || std::ranges::any_of(before.gpus, is_lost)) return false;
  if (gpus.front().card->compute_partition != mode) return false;
  if (mode != "CPX") return std::ssize(gpus) == std::ranges::find(kComputeModes, mode) - kComputeModes.begin() + 1;
  // The partitions come one by one, and in the end they have all that the card had.
  const Gpu old = gpus_of_card(before, address).front();
  const unsigned size = gpus.front().simd_count;
  // On a card with four dies, QPX is the same split.
  const bool has_one_die = size < old.simd_count || (old.xcc_count == 1 && old.card->compute_partition == "QPX");
  return has_one_die && gpus.size() * size + size / 2 >= std::size_t{old.simd_count} * old.card->partitions;
}

}  // namespace rocport::cli
