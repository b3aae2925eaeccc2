#pragma once

#include <array>
#include <string>
#include <string_view>

#include "hook/rocm/lending.hpp"

// What a file's or a folder's name says about it.
namespace rocport::hook {

// AMD SMI's, under the name that PyTorch tries.
constexpr std::string_view kSmiLibrary = "libamd_smi.so";

// What to try in a folder that is too long to list. A whole ROCm has one of them.
constexpr auto kUsualCoreNames = std::to_array<std::string_view>(
    {"libhsa-runtime64.so.1", "libhsa-runtime64.so", "libamdhip64.so", "libamdhip64.so.6", "libamdhip64.so.7"});

// These come as a set with the image's loader, and are never replaced.
bool is_part_of_glibc(std::string_view soname);

// ROCr, HIP or comgr, of any version, also under the hashed name that a Python wheel gives it.
bool is_core_library(std::string_view name);

// Any library of ROCm's own, as against one that a tree merely carries along.
bool is_rocm_library(std::string_view name);

// A program of ROCm's own, likewise.
bool is_rocm_tool(std::string_view name);

// /opt/rocm or /opt/rocm-VERSION, or something in them.
bool is_in_usual_tree(std::string_view path);

// As "libelf1": Debian's and Ubuntu's package for a soname.
std::string package_of(std::string_view soname);

}  // namespace rocport::hook
