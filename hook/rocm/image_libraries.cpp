#include "hook/rocm/image_libraries.hpp"

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"
#include "hook/plan/image_files.hpp"
#include "hook/rocm/names.hpp"

namespace rocport::hook {
namespace {

// In a longer folder it is quicker to try each name that is wanted than to read them all.
constexpr std::size_t kMostListed = 3000;

std::uint16_t hash_of(std::string_view name) {
  return std::hash<std::string_view>()(name);
}

// Those that find_core_library() and require_native_glibc() look through.
bool is_telling(std::string_view name) {
  return is_core_library(name) || name.starts_with("ld-musl") || contains(name, "-linux-gnu");
}

}  // namespace

ImageLibraries::ImageLibraries(const Image& image, LoaderCache& cache)
    : image_(image),
      cache_bytes_(read_image_file(image.find(kLoaderCachePath), kLoaderCachePath).value_or("")),
      cache_(cache) {
  cache_ = parse_loader_cache(cache_bytes_, "the image's /etc/ld.so.cache");
  sort_for_loader(cache_);
  std::vector<struct stat> seen;
  const std::vector<std::string> defaults = default_library_folders();
  folders_.reserve(defaults.size());
  for (const std::string& path : defaults) {
    Fd folder = image.find(path);
    if (!folder) continue;
    const struct stat status = status_of(folder);
    if (std::ranges::any_of(seen, [&](const struct stat& other) { return same_file(status, other); })) continue;
    seen.push_back(status);
    Folder& added = folders_.emplace_back(Folder{path, std::move(folder)});
    added.listing = list_image_folder(added.handle, kMostListed, [&](std::string_view name) {
      added.hashes.set(hash_of(name));
      return is_telling(name);
    });
  }
}

std::vector<std::string> ImageLibraries::candidates(const std::string& soname) const {
  std::vector<std::string> paths;
  for (const LoaderCache::Entry& entry : entries_named(cache_, soname)) {
    // A handful at most in any real cache; the bound keeps a made-up one from costing a look-up for each entry.
    if (entry.hardware == 0 && paths.size() < 8) paths.emplace_back(entry.path);
  }
  for (const Folder& folder : folders_) {
    const bool may_have = folder.listing.whole ? folder.hashes[hash_of(soname)] : !!find_below(folder.handle, soname);
    if (may_have) paths.push_back(fmt::format("{}/{}", folder.path, soname));
  }
  return paths;
}

std::optional<ImageLibrary> ImageLibraries::find(const std::string& soname) const {
  std::optional<ImageLibrary> foreign;
  for (const std::string& path : candidates(soname)) {
    const Fd file = open_image_file(image_.find(path), path);
    if (!file) continue;
    std::optional<ElfFacts> facts = read_elf(file, "the image's " + path);
    if (!facts) fail("the image's {} is not an ELF file", printable(path));
    if (facts->native) return ImageLibrary{path, std::move(*facts)};
    foreign = {path, std::move(*facts)};
  }
  return foreign;
}

std::vector<std::string> ImageLibraries::folders() const {
  std::vector<std::string> paths;
  std::ranges::transform(folders_, std::back_inserter(paths), &Folder::path);
  return paths;
}

std::string ImageLibraries::find_core_library() const {
  std::vector<std::string_view> names(kUsualCoreNames.begin(), kUsualCoreNames.end());
  for (const LoaderCache::Entry& entry : cache_.entries) {
    if (is_core_library(entry.name)) names.push_back(entry.name);
  }
  for (const Folder& folder : folders_) {
    std::ranges::copy_if(folder.listing.names, std::back_inserter(names), is_core_library);
  }
  constexpr std::size_t most = 32;
  for (const std::string_view name : std::span(names).first(std::min(names.size(), most))) {
    for (const std::string& path : candidates(std::string(name))) {
      if (image_.find(path)) return path;
    }
  }
  return "";
}

void ImageLibraries::require_native_glibc() const {
  const auto libc = find("libc.so.6");
  if (libc && libc->facts.native) return;
  const std::string ours = machine_name(native_machine());
  if (libc) fail("it is built for {}, and the image for {}", ours, machine_name(libc->facts.machine));
  for (const Folder& folder : folders_) {
    for (const std::string& name : folder.listing.names) {
      if (name.starts_with("ld-musl")) fail("it needs glibc, and the image has musl");
      if (contains(name, "-linux-gnu") && image_.find(fmt::format("{}/{}/libc.so.6", folder.path, name))) {
        fail("it is built for {}, and the image for {}", ours, printable(name));
      }
    }
  }
  fail("it needs glibc, and the image has none");
}

}  // namespace rocport::hook
