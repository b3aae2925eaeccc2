#pragma once

#include <map>
#include <set>

#include "core/grant/edits.hpp"
#include "core/grant/spec_mounts.hpp"
#include "hook/image.hpp"
#include "hook/mounts.hpp"

namespace rocport::hook {

// The container's /dev. Files are made only on a tmpfs that the container alone has. In a folder of the host's, a node
// that is there is covered by a mount, which the host never sees.
class ContainerDev {
 public:
  // On the host's side. All else is for inside the mount namespace.
  ContainerDev(const Image& image, const std::vector<SpecMount>& mounts, std::string mount_label,
               const HostPaths& paths);

  // Makes each node, or gives the one that is there its owner. In a user namespace /dev ignores device nodes, and the
  // runtime binds the host's in; there, and over any other node that is not the container's own, nodes of a private
  // tmpfs are mounted. Returns what went wrong with single nodes.
  std::vector<std::string> install(const std::vector<OwnedNode>& nodes, bool in_user_namespace) const;

  // Mounts `source`, a node, in the node's place.
  void mount_node(const DeviceNode& node, const DetachedMount& source) const;

  // Does nothing if the name is taken, or its folder is the host's.
  void link(const NodeLink& link) const;

  // Made if need be. Empty if it is the host's.
  Fd own_folder(const std::string& path) const;

  // The size of /dev/shm, or 0 if it is no mount.
  std::uint64_t shared_memory_bytes() const;

 private:
  struct Folder {
    // Empty if it is missing from a folder of the host's.
    Fd handle;
    bool is_own = false;
    // The container's own, and a node that is made there works.
    bool takes_nodes = false;
    dev_t device = 0;
  };

  bool is_own(const Fd& file) const { return own_devices_.contains(status_of(file).st_dev); }
  const Folder& folder(const std::string& path) const;
  const Folder* find_own_folder(const std::string& path) const;

  const std::vector<SpecMount>& mounts_;
  std::string mount_label_;
  std::set<dev_t> own_devices_;
  Fd dev_;
  mutable std::map<std::string, Folder> folders_;
};

}  // namespace rocport::hook
