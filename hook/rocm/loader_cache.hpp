#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// glibc's /etc/ld.so.cache, read and written without ldconfig.
namespace rocport::hook {

// Its strings point into the parsed bytes, or into whatever an added entry was made from.
struct LoaderCache {
  struct Entry {
    std::string_view name;
    std::string_view path;
    std::int32_t flags = 0;
    // Not 0 for a build that only some processors can run.
    std::uint64_t hardware = 0;

    bool operator==(const Entry&) const = default;
  };

  std::vector<Entry> entries;
  // The glibc-hwcaps folders that `hardware` refers to by position.
  std::vector<std::string_view> hardware_folders;
};

// The new format, the old one, or both in one file. No bytes are an empty cache.
LoaderCache parse_loader_cache(std::string_view bytes, std::string_view name);

// Into the order that the loader's binary search needs. Of equal names the earlier entry stays first, and wins.
void sort_for_loader(LoaderCache& cache);

// `cache` must be sorted.
std::span<const LoaderCache::Entry> entries_named(const LoaderCache& cache, std::string_view name);

// Both must be sorted. Of equal names those of `first` win.
LoaderCache merge_caches(const std::vector<LoaderCache::Entry>& first, const LoaderCache& second);

// The new format. `cache` must be sorted.
std::string write_loader_cache(const LoaderCache& cache);

// The flags of a library for this machine.
std::int32_t native_library_flags();

// Where the loader looks when the cache has no answer, on Debian's and Red Hat's layouts.
std::vector<std::string> default_library_folders();

}  // namespace rocport::hook
