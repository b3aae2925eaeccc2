#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rocport::inline core {

// A KFD properties file, whose lines are a key and an unsigned decimal. It points into the text.
class KfdProperties {
 public:
  explicit KfdProperties(std::string_view text);

  // Keys come and go between kernels, so one that is missing or malformed is merely unknown.
  std::optional<std::uint64_t> find(std::string_view key) const;

 private:
  std::vector<std::string_view> lines_;
};

std::optional<std::uint64_t> kfd_property(std::string_view properties, std::string_view key);

// 90010 is "gfx90a": the major in decimal, minor and step in hex. Empty for 0.
std::string gfx_target_name(std::uint64_t version);

// The numbers that follow `prefix` in a folder's names (nodes, banks, links), in rising order.
std::vector<unsigned> numbered_entries(const std::string& folder, std::string_view prefix = "");

}  // namespace rocport::core
