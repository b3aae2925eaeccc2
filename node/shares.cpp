#include "node/shares.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/sys/text.hpp"

namespace rocport::node {
namespace {

constexpr std::string_view kUnitMark = "_gib";

}  // namespace

unsigned usable_gib(const Inventory& inventory, const Gpu& gpu) {
  std::uint64_t bytes = gpu.vram_bytes.value_or(0);
  // An APU computes in its carve-out or in the GTT, whichever is larger, and never in their sum. The GTT is a limit on
  // system memory, which can be set above what there is. Where APUs can be split, KFD has already divided it.
  if (gpu.unified_memory && gpu.compute_partition.empty() && gpu.gtt_bytes >= bytes) {
    bytes = gpu.gtt_bytes.value_or(0);
    if (inventory.system_memory_bytes != 0) bytes = std::min(bytes, inventory.system_memory_bytes);
  }
  return std::min<std::uint64_t>(bytes >> 30, std::numeric_limits<int>::max());
}

std::optional<unsigned> shared_gib(const Settings& settings, const Inventory& inventory, const Gpu& gpu) {
  const Pool* pool = pool_of(settings, gpu);
  if (pool == nullptr || !pool->shared_by_memory) return std::nullopt;
  const unsigned usable = usable_gib(inventory, gpu);
  return usable - std::min(usable, pool->reserve_gib.value_or(gpu.unified_memory ? (usable + 7) / 8 : 0));
}

std::string share_id(const Gpu& gpu, unsigned unit) {
  return fmt::format("{}{}{}", gpu.name, kUnitMark, unit);
}

std::optional<ShareId> parse_share_id(std::string_view id) {
  const std::size_t mark = id.rfind(kUnitMark);
  if (mark == std::string_view::npos || !id.starts_with("pci-")) return std::nullopt;
  const std::string_view digits = id.substr(mark + kUnitMark.size());
  const auto unit = parse_number<unsigned>(digits);
  if (!unit || (digits.size() > 1 && digits.front() == '0')) return std::nullopt;
  return ShareId{id.substr(0, mark), *unit};
}

}  // namespace rocport::node
