#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/sys/fd.hpp"

namespace rocport::hook {

// As {"libc.so.6", "GLIBC_2.34"}.
struct VersionNeed {
  std::string library;
  std::string version;
};

// What the loader would learn from a file's headers.
struct ElfFacts {
  // For this machine's architecture. Of any other file, only `machine` is filled in.
  bool native = false;
  unsigned machine = 0;
  std::string soname;
  std::vector<std::string> needed;
  // RUNPATH, else RPATH.
  std::string search_path;
  // Without the weak ones, which the loader does not insist on.
  std::vector<VersionNeed> version_needs;
  std::vector<std::string> versions_defined;
};

// Nothing if the file is no ELF at all. One that is truncated or odd is an error; the work is bounded whatever it
// holds.
std::optional<ElfFacts> read_elf(const Fd& file, std::string_view name);

// The folders of its search path, for the file at `path`.
std::vector<std::string> search_folders(const ElfFacts& facts, const std::string& path);

// As "x86-64".
std::string machine_name(unsigned machine);
unsigned native_machine();

}  // namespace rocport::hook
