#pragma once

#include <bitset>

#include "hook/image.hpp"
#include "hook/rocm/elf.hpp"
#include "hook/rocm/loader_cache.hpp"

namespace rocport::hook {

struct ImageLibrary {
  std::string path;
  ElfFacts facts;
};

// The libraries that an image has of its own, found as its loader would find them.
class ImageLibraries {
 public:
  // `cache` becomes the image's loader cache, sorted. It is good for as long as this object lives.
  ImageLibraries(const Image& image, LoaderCache& cache);
  ImageLibraries(const ImageLibraries&) = delete;
  ImageLibraries& operator=(const ImageLibraries&) = delete;

  // One for another architecture only if there is no native one.
  std::optional<ImageLibrary> find(const std::string& soname) const;

  // The path of a ROCr, HIP or comgr among them; empty for none.
  std::string find_core_library() const;

  // Fails, saying what the image has instead.
  void require_native_glibc() const;

  // The loader's default folders that the image has.
  std::vector<std::string> folders() const;

 private:
  struct Folder {
    std::string path;
    Fd handle;
    ImageListing listing;
    // Of all its names. Keeping and sorting the names would take half a percent of a start.
    std::bitset<1 << 16> hashes;
  };

  std::vector<std::string> candidates(const std::string& soname) const;

  const Image& image_;
  std::string cache_bytes_;
  LoaderCache& cache_;
  std::vector<Folder> folders_;
};

}  // namespace rocport::hook
