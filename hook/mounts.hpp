#pragma once

#include <string>

#include "core/sys/fd.hpp"

// Mounts as descriptors: made detached, then attached to a descriptor. No step goes by a name in the container.
namespace rocport::hook {

class DetachedMount {
 public:
  // A host file or tree: read-only, nosuid, nodev, and sharing no later mount with the host.
  static DetachedMount read_only_copy(const std::string& host_path);

  // What `source` names, with the mounts below it and its flags as they are.
  static DetachedMount copy_of(const Fd& source);

  static DetachedMount tmpfs(const std::string& mount_label, bool with_devices);

  // The root of the mount, before and after attaching.
  const Fd& root() const { return root_; }

  // `name` is for messages.
  void attach(const Fd& target, std::string_view name) const;

 private:
  explicit DetachedMount(Fd root, bool seal_on_attach = false)
      : root_(std::move(root)), seal_on_attach_(seal_on_attach) {}

  Fd root_;
  bool seal_on_attach_;
};

// These take the root of an attached mount.
void make_read_only(const Fd& mount);
void stop_outward_propagation(const Fd& mount);
void detach(const Fd& mount);

// An empty file or folder to attach a mount to, in a folder that only we can write.
Fd make_mount_point(const Fd& folder, const std::string& name, bool is_folder);

}  // namespace rocport::hook
