#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace rocport::inline core {

// A user namespace's uid_map or gid_map, between the container's ids and ours.
class IdMap {
 public:
  struct Range {
    std::uint64_t inside;
    std::uint64_t outside;
    std::uint64_t count;
  };

  // Every id is itself.
  IdMap() = default;
  explicit IdMap(std::vector<Range> ranges) : ranges_(std::move(ranges)) {}
  // As the kernel prints it.
  explicit IdMap(std::string_view text);

  std::optional<std::uint32_t> outside(std::uint32_t inside) const;
  std::optional<std::uint32_t> inside(std::uint32_t outside) const;

  const std::vector<Range>& ranges() const { return ranges_; }
  bool is_identity() const { return ranges_.size() == 1 && ranges_.front().count == UINT32_MAX; }

 private:
  std::vector<Range> ranges_ = {{0, 0, UINT32_MAX}};
};

struct IdMaps {
  IdMap uids;
  IdMap gids;
};

}  // namespace rocport::core
