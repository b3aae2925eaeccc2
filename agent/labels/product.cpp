#include "agent/labels/product.hpp"

#include <libudev.h>

#include <algorithm>
#include <array>
#include <memory>

#include "node/model.hpp"

namespace rocport::agent {
namespace {

std::string name_in_hwdb(const std::string& alias) {
  const std::unique_ptr<udev_hwdb, decltype(&udev_hwdb_unref)> database(udev_hwdb_new(nullptr), udev_hwdb_unref);
  if (!database) return "";
  udev_list_entry* properties = udev_hwdb_get_properties_list_entry(database.get(), alias.c_str(), 0);
  const char* found = udev_list_entry_get_value(udev_list_entry_get_by_name(properties, "ID_MODEL_FROM_DATABASE"));
  return found != nullptr ? found : "";
}

}  // namespace

std::string find_model(const HostPaths& paths, const Gpu& gpu) {
  return node::name_model(paths, gpu, name_in_hwdb);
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
