#include "hook/rocm/names.hpp"

#include <algorithm>
#include <array>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"
#include "core/sys/version.hpp"

namespace rocport::hook {

bool is_part_of_glibc(std::string_view soname) {
  constexpr std::array<std::string_view, 11> parts = {"libc",      "libm",         "libmvec",        "libpthread",
                                                      "libdl",     "librt",        "libutil",        "libanl",
                                                      "libresolv", "libthread_db", "libBrokenLocale"};
  return soname.starts_with("ld-linux") || std::ranges::count(parts, soname.substr(0, soname.find(".so"))) != 0;
}

bool is_core_library(std::string_view name) {
  // This sees every name of every folder that is searched.
  if (!name.starts_with("libhsa") && !name.starts_with("libamd")) return false;
  return starts_with_any(name, {"libhsa-runtime64.", "libhsa-runtime64-", "libamdhip64.", "libamdhip64-",
                                "libamd_comgr.", "libamd_comgr-"}) &&
         contains(name, ".so");
}

bool is_rocm_library(std::string_view name) {
  return starts_with_any(name, {"libhsa", "libamd_", "libamdhip", "libamdocl", "libhip", "libroc", "librccl",
                                "libMIOpen", "libmigraphx"}) &&
         !name.starts_with("librocksdb");
}

bool is_rocm_tool(std::string_view name) {
  return starts_with_any(name, {"roc", "hip", "amd", "clinfo", "offload-arch", "MIOpen", "migraphx"});
}

bool is_in_usual_tree(std::string_view path) {
  constexpr std::string_view versioned = "/opt/rocm-";
  return is_within(path, kUsualPlace) ||
         (path.starts_with(versioned) && !leading_version(path.substr(versioned.size())).empty());
}

// Debian's policy derives it from the soname, and these are older than that rule.
std::string package_of(std::string_view soname) {
  if (soname == "libz.so.1") return "zlib1g";
  if (soname == "libxml2.so.2") return "libxml2";
  const std::size_t suffix = soname.find(".so.");
  std::string name = lower_case(soname.substr(0, suffix));
  std::ranges::replace(name, '_', '-');
  if (suffix == std::string_view::npos || name.empty()) return name;
  if (name.back() >= '0' && name.back() <= '9') name += '-';
  return name.append(soname.substr(suffix + 4));
}

}  // namespace rocport::hook
