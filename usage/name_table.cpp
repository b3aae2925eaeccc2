#include "usage/name_table.hpp"

#include <endian.h>

#include <algorithm>
#include <span>
#include <utility>

namespace rocport::usage {
namespace {

struct SortEntry {
  std::uint64_t chunk = 0;
  // How much of the name is left from this chunk on, up to one more than the chunk holds.
  std::uint32_t length = 0;
  std::uint32_t number = 0;
};

// By eight bytes at a time, copied into the entries, so that comparing reads no name.
void sort_from(std::span<SortEntry> entries, const std::vector<std::string_view>& names, std::size_t offset) {
  constexpr std::size_t kChunk = sizeof(std::uint64_t);
  for (SortEntry& entry : entries) {
    const std::string_view rest = names[entry.number].substr(offset);
    std::uint64_t bytes = 0;
    rest.copy(reinterpret_cast<char*>(&bytes), kChunk);
    entry.chunk = be64toh(bytes);
    entry.length = std::min(rest.size(), kChunk + 1);
  }
  const auto before = [](const SortEntry& one, const SortEntry& other) {
    return one.chunk != other.chunk ? one.chunk < other.chunk : one.length < other.length;
  };
  if (!std::ranges::is_sorted(entries, before)) std::ranges::sort(entries, before);
  for (auto first = entries.begin(); first != entries.end();) {
    const auto last = std::find_if(first, entries.end(), [&](const SortEntry& entry) { return before(*first, entry); });
    if (last - first > 1) sort_from({first, last}, names, offset + kChunk);
    first = last;
  }
}

}  // namespace

std::size_t NameTable::number_of(std::string_view name) {
  if (names_.size() * 2 > slots_.size()) grow();
  const std::uint32_t hash = std::hash<std::string_view>()(name);
  for (std::size_t at = hash;; ++at) {
    Slot& slot = slots_[at & (slots_.size() - 1)];
    if (slot.number_plus_one == 0) {
      char* copy = static_cast<char*>(bytes_->allocate(name.size() + 1, 1));
      names_.emplace_back(copy, name.copy(copy, name.size()));
      slot = {hash, static_cast<std::uint32_t>(names_.size())};
    }
    if (slot.hash == hash && names_[slot.number_plus_one - 1] == name) return slot.number_plus_one - 1;
  }
}

std::vector<std::uint32_t> NameTable::sorted() const {
  std::vector<SortEntry> entries(names_.size());
  for (std::uint32_t number = 0; number < entries.size(); ++number) entries[number].number = number;
  sort_from(entries, names_, 0);
  std::vector<std::uint32_t> numbers(entries.size());
  std::ranges::transform(entries, numbers.begin(), &SortEntry::number);
  return numbers;
}

void NameTable::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(slots_.size() * 4))) {
    if (slot.number_plus_one == 0) continue;
    std::size_t at = slot.hash;
    while (slots_[at & (slots_.size() - 1)].number_plus_one != 0) ++at;
    slots_[at & (slots_.size() - 1)] = slot;
  }
}

}  // namespace rocport::usage
