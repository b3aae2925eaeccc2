#pragma once

#include <cstdint>
#include <set>

#include "hook/image.hpp"
#include "hook/rocm/lending.hpp"

namespace rocport::hook {

// Changes the container's root, from inside its mount namespace. It writes and mounts only on the root's own mount:
// a volume is the host's, and a mount on a shared one would show there.
class ImageEditor {
 public:
  ImageEditor(const Image& image, std::string mount_label);

  // A folder to mount on, made if it is missing.
  Fd folder(const std::string& path);

  // An existing ordinary file to mount on; empty if there is none.
  Fd file(const std::string& path) const;

  void write(const ImageWrite& wanted);
  // A hard link, in the place of whatever has that name.
  void add_name(const Fd& existing, const std::string& path);

  // Does nothing if the name is taken.
  void link(const std::string& path, const std::string& target);

  void replace_with_link(const std::string& path, const std::string& target);
  bool is_link(const std::string& path) const;

  // Makes what stands in for read-only folders read-only too.
  void seal() const;

 private:
  // The last name is not followed.
  Fd entry(const std::string& path) const;
  Fd writable_folder(const std::string& path);
  Fd shadow(const Fd& folder, const std::string& path);
  void require_own(const Fd& file, const std::string& path) const;

  const Image& image_;
  std::string mount_label_;
  std::set<std::uint64_t> own_mounts_;
  std::vector<Fd> shadows_;
};

}  // namespace rocport::hook
