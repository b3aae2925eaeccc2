#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <string_view>
#include <vector>

namespace rocport::usage {

// Numbers distinct names from 0. A report can have a million, and a map of strings then spends most of the report's
// time waiting for memory; this keeps them side by side.
class NameTable {
 public:
  // A new name gets the next number.
  std::size_t number_of(std::string_view name);

  std::string_view name(std::size_t number) const { return names_[number]; }

  // All numbers, in the order of their names' bytes.
  std::vector<std::uint32_t> sorted() const;

 private:
  struct Slot {
    std::uint32_t hash = 0;
    // 0 marks a free slot.
    std::uint32_t number_plus_one = 0;
  };

  void grow();

  std::unique_ptr<std::pmr::monotonic_buffer_resource> bytes_ = std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::vector<std::string_view> names_;
  // Open addressing; the size is a power of two.
  std::vector<Slot> slots_ = std::vector<Slot>(64);
};

}  // namespace rocport::usage
