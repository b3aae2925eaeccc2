#include "kube/kubelet/device_ids.hpp"

#include <fmt/core.h>

#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

constexpr std::string_view kUnitMark = "_gib";

}  // namespace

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

}  // namespace rocport::kube
