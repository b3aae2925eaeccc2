#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/host/inventory.hpp"

// What a card's partition modes are, and which changes can be made.
namespace rocport::cli {

struct CardModes {
  std::string address;
  // As "CPX" and "NPS4". Empty if the card has none, or does not tell.
  std::string compute;
  std::string memory;
  // The compute modes are those that suit the present memory mode.
  std::vector<std::string> compute_choices;
  std::vector<std::string> memory_choices;
  // A virtual function shows modes, and cannot write them.
  bool is_writable = false;
};

CardModes read_card_modes(const HostPaths& paths, const Card& card);

// In the driver's spelling. Anything but a compute or a memory mode is wrong usage.
std::string parse_mode(std::string_view text);
bool is_memory_mode(std::string_view mode);

// Fails, with what the card has instead, unless it is in that mode or can be put in it.
void require_mode(const CardModes& card, const std::string& mode);

// What the operator must do for a memory mode, which takes a reload of the driver.
std::string memory_mode_steps(const HostPaths& paths, const std::vector<CardModes>& cards, const std::string& mode);

// Whether `now` has all the GPUs of the card in its new compute mode, where `before` had those of the old.
bool has_new_gpus(const Inventory& before, const Inventory& now, const std::string& address, const std::string& mode);

std::vector<Gpu> gpus_of_card(const Inventory& inventory, const std::string& address);

}  // namespace rocport::cli
