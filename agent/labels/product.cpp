#include "agent/labels/product.hpp"

#include <fmt/core.h>
#include <libudev.h>

#include <algorithm>
#include <array>
#include <memory>

#include "core/host/pci.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::agent {
namespace {

// libdrm's own look-up needs an open render node, which wakes the GPU. Its lines are "740F,\t02,\tname".
std::string name_in_libdrm(const std::string& file, unsigned device, unsigned revision) {
  const std::string names = read_file_if_present(file, kMiB).value_or("");
  for (std::string_view line : split(names, '\n')) {
    const auto next_number = [&] { return parse_number<unsigned>(trim(take_field(line, ',')), 16); };
    if (next_number() == device && next_number() == revision) return std::string(trim(line));
  }
  return "";
}

std::string name_in_hwdb(unsigned device) {
  const std::unique_ptr<udev_hwdb, decltype(&udev_hwdb_unref)> database(udev_hwdb_new(nullptr), udev_hwdb_unref);
  if (!database) return "";
  const std::string alias = fmt::format("pci:v{:08X}d{:08X}*", kAmdVendor, device);
  udev_list_entry* properties = udev_hwdb_get_properties_list_entry(database.get(), alias.c_str(), 0);
  const char* found = udev_list_entry_get_value(udev_list_entry_get_by_name(properties, "ID_MODEL_FROM_DATABASE"));
  // As "Navi 21 [Radeon RX 6900 XT]": the chip, then what it is sold as.
  std::string_view name = found != nullptr ? found : "";
  if (name.ends_with(']') && contains(name, "[")) {
    name.remove_suffix(1);
    name.remove_prefix(name.rfind('[') + 1);
  }
  return std::string(name);
}

}  // namespace

std::string find_model(const HostPaths& paths, const Gpu& gpu) {
  std::string name;
  const std::string revision = read_attribute(paths.pci_device(gpu.pci_address) + "/revision").value_or("");
  if (const auto number = revision.starts_with("0x") ? parse_number<unsigned>(revision.substr(2), 16) : std::nullopt) {
    name = name_in_libdrm(paths.usr + "/share/libdrm/amdgpu.ids", gpu.device_id, *number);
  }
  if (name.empty()) name = name_in_hwdb(gpu.device_id);
  return name.empty() ? fmt::format("{:04x}:{:04x}", kAmdVendor, gpu.device_id) : name;
}

std::string_view family_of_target(std::string_view gfx_target) {
  // By the first prefix that matches. Chips of two families are gfx1036, so that one tells nothing.
  constexpr std::array<std::pair<std::string_view, std::string_view>, 24> families = {{
      {"gfx700", "KV"},         {"gfx701", "CI"},         {"gfx801", "CZ"},         {"gfx802", "VI"},
      {"gfx803", "VI"},         {"gfx902", "RV"},         {"gfx909", "RV"},         {"gfx90c", "RV"},
      {"gfx90", "AI"},          {"gfx94", "AI"},          {"gfx95", "AI"},          {"gfx101", "NV"},
      {"gfx1030", "NV"},        {"gfx1031", "NV"},        {"gfx1032", "NV"},        {"gfx1034", "NV"},
      {"gfx1033", "VGH"},       {"gfx1035", "YC"},        {"gfx1103", "GC_11_0_1"}, {"gfx1100", "GC_11_0_0"},
      {"gfx1101", "GC_11_0_0"}, {"gfx1102", "GC_11_0_0"}, {"gfx115", "GC_11_5_0"},  {"gfx120", "GC_12_0_0"},
  }};
  const auto* found = std::ranges::find_if(families, [&](auto& each) { return gfx_target.starts_with(each.first); });
  return found != families.end() ? found->second : "";
}

}  // namespace rocport::agent
