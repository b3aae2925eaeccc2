#include "kube/kubelet/device_ids.hpp"

#include <fmt/core.h>

#include "core/sys/text.hpp"

namespace rocport::kube {
namespace {

constexpr std::string_view kUnitMark = "_gib";
constexpr std::string_view kSliceMark = "_slice";

// With no leading zero, so that no device has two ids.
std::optional<unsigned> plain_number(std::string_view digits) {
  return digits.size() > 1 && digits.front() == '0' ? std::nullopt : parse_number<unsigned>(digits);
}

}  // namespace

std::string share_id(const Gpu& gpu, unsigned unit) {
  return fmt::format("{}{}{}", gpu.name, kUnitMark, unit);
}

std::optional<ShareId> parse_share_id(std::string_view id) {
  const std::size_t mark = id.rfind(kUnitMark);
  if (mark == std::string_view::npos || !id.starts_with("pci-")) return std::nullopt;
  const auto unit = plain_number(id.substr(mark + kUnitMark.size()));
  if (!unit) return std::nullopt;
  return ShareId{id.substr(0, mark), *unit};
}

std::string slice_id(const Gpu& gpu, unsigned slice, unsigned replicas) {
  return fmt::format("{}{}{}of{}", gpu.name, kSliceMark, slice, replicas);
}

std::optional<SliceId> parse_slice_id(std::string_view id) {
  const std::size_t mark = id.rfind(kSliceMark);
  const std::size_t of = id.find("of", mark);
  if (of == std::string_view::npos || !id.starts_with("pci-")) return std::nullopt;
  const auto slice = plain_number(id.substr(0, of).substr(mark + kSliceMark.size()));
  const auto replicas = plain_number(id.substr(of + 2));
  if (!slice || !replicas || *slice >= *replicas) return std::nullopt;
  return SliceId{id.substr(0, mark), *slice, *replicas};
}

DeviceId parse_device_id(std::string_view id) {
  if (const auto share = parse_share_id(id)) return {id, share->gpu_name, Portion::memory(1)};
  if (const auto slice = parse_slice_id(id)) return {id, slice->gpu_name, Portion::time_slice(slice->replicas)};
  return {id};
}

}  // namespace rocport::kube
