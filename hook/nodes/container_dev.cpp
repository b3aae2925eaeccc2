#include "hook/nodes/container_dev.hpp"

#include <linux/magic.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/root.hpp"
#include "core/sys/text.hpp"

namespace rocport::hook {
namespace {

constexpr mode_t kByOthers = S_IROTH | S_IWOTH;

// A node as it is to be made.
struct NewNode {
  DeviceNode node;
  Owner owner;
  // An access ACL; empty for none.
  std::string acl;
};

// Nothing if the place is free, or its folder is missing.
std::optional<struct stat> existing_node(const Fd& folder, const DeviceNode& node) {
  struct stat status {};
  if (fstatat(folder.get(), base_name(node.path).c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  if (!S_ISCHR(status.st_mode) || status.st_rdev != makedev(node.major, node.minor)) {
    fail("the container's {} exists and is not the device {}:{}", printable(node.path), node.major, node.minor);
  }
  return status;
}

// The former owner and group stay on as named entries, which a later `exec -u` or a set-gid program may rely on.
void keep_access(NewNode& made, const struct stat& former) {
  if ((former.st_mode & kByOthers) == kByOthers) made.owner.mode |= kByOthers;
  const bool user = former.st_uid != made.owner.uid && (former.st_mode & S_IWUSR) != 0;
  const bool group = former.st_gid != made.owner.gid && (former.st_mode & S_IWGRP) != 0;
  if ((made.owner.mode & kByOthers) != 0 || (!user && !group)) return;
  const auto append = [&](const auto& record) {
    made.acl.append(reinterpret_cast<const char*>(&record), sizeof record);
  };
  const auto allow = [&](__le16 tag, __le32 id = ACL_UNDEFINED_ID) {
    append(posix_acl_xattr_entry{tag, ACL_READ | ACL_WRITE, id});
  };
  append(posix_acl_xattr_header{POSIX_ACL_XATTR_VERSION});
  allow(ACL_USER_OBJ);
  if (user) allow(ACL_USER, former.st_uid);
  allow(ACL_GROUP_OBJ);
  if (group) allow(ACL_GROUP, former.st_gid);
  allow(ACL_MASK);
  append(posix_acl_xattr_entry{ACL_OTHER, 0, 0});
}

// By name, which is safe here: no other process can reach the folder before the container starts.
void make_owned_node(const Fd& folder, const std::string& name, const NewNode& made, const std::string& label,
                     const std::optional<struct stat>& existing = {}) {
  const auto& [node, owner, acl] = made;
  // A tmpfs that was mounted with the label gives it to every file, and refuses to set another.
  const auto set = [&](const char* attribute, const std::string& value) {
    return value.empty() ||
           (fchdir(folder.get()) == 0 &&
            (lsetxattr(name.c_str(), attribute, value.data(), value.size(), 0) == 0 || errno == ENOTSUP));
  };
  const bool has_mode = existing && (existing->st_mode & ALLPERMS) == owner.mode;
  if ((!existing && mknodat(folder.get(), name.c_str(), S_IFCHR, makedev(node.major, node.minor)) != 0) ||
      fchownat(folder.get(), name.c_str(), owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) != 0 ||
      (!has_mode && fchmodat(folder.get(), name.c_str(), owner.mode, 0) != 0) || !set("system.posix_acl_access", acl)) {
    fail_errno("cannot make the container's {}", printable(node.path));
  }
  if (!set("security.selinux", label)) {
    fail_errno("cannot label the container's {} as {}", printable(node.path), quote(label));
  }
}

// A copy of each node, from a tmpfs that nothing else shows.
std::vector<DetachedMount> make_private_nodes(const Fd& dev, const std::vector<NewNode>& nodes,
                                              const std::string& label) {
  const DetachedMount scratch = DetachedMount::tmpfs(label, true);
  // Most kernels copy only from an attached mount, so it covers /dev for a moment. The copies keep it alive.
  scratch.attach(dev, "/dev");
  std::vector<DetachedMount> copies;
  try {
    for (const NewNode& made : nodes) {
      const std::string name = std::to_string(copies.size());
      make_owned_node(scratch.root(), name, made, label);
      copies.push_back(DetachedMount::copy_of(find_below(scratch.root(), name)));
    }
  } catch (const Error&) {
    detach(scratch.root());
    throw;
  }
  detach(scratch.root());
  return copies;
}

}  // namespace

ContainerDev::ContainerDev(const Image& image, const std::vector<SpecMount>& mounts, std::string mount_label,
                           const HostPaths& paths)
    : mounts_(mounts), mount_label_(std::move(mount_label)), dev_(find_below(image.root(), "dev")) {
  // A link in the image can steer a volume, and so a tmpfs of the host's, onto /dev.
  const auto is_hosts = [&](dev_t device) {
    const auto is_on_it = [&](const std::string& host_path) {
      const auto status = status_of(host_path);
      return status && status->st_dev == device;
    };
    return is_on_it(paths.dev) ||
           std::ranges::any_of(mounts, [&](const SpecMount& mount) { return mount.is_bind && is_on_it(mount.source); });
  };
  for (const char* path : {"/dev", "/dev/dri"}) {
    const auto asks = [&](const SpecMount& mount) { return mount.destination == path && mount.is_tmpfs; };
    const Fd found = std::ranges::any_of(mounts, asks) ? find_below(image.root(), path + 1) : Fd();
    if (found && is_mount_root(found) && is_on_file_system(found, TMPFS_MAGIC) && !is_hosts(status_of(found).st_dev)) {
      own_devices_.insert(status_of(found).st_dev);
    }
  }
  if (!dev_ || !is_mount_root(dev_) || (!is_own(dev_) && mount_over(mounts, "/dev") == nullptr)) {
    fail(
        "the container's /dev is not a tmpfs of its own; the spec must mount one, and no link in the image may lead to "
        "or from it");
  }
}

// No link leads to it, nor any mount that the spec does not name.
const ContainerDev::Folder& ContainerDev::folder(const std::string& path) const {
  if (const auto known = folders_.find(path); known != folders_.end()) return known->second;
  Fd found;
  if (path == "/dev") {
    found = find_below(dev_, ".");
  } else if (const Folder& parent = folder(parent_of(path)); parent.handle) {
    found = find_below(parent.handle, base_name(path));
    if (!found && parent.is_own) found = make_mount_point(parent.handle, base_name(path), true);
  }
  const bool own = found && is_own(found);
  if (found && (!S_ISDIR(status_of(found).st_mode) || (!own && mount_over(mounts_, path) == nullptr))) {
    fail("the container's {} is not a folder of its own /dev", printable(path));
  }
  // The runtime's copy of a host mount may be shared with the host's, which would then get our mounts too.
  if (found && !own && is_mount_root(found)) stop_outward_propagation(found);
  const bool takes_nodes = own && !has_mount_flag(found, ST_NODEV);
  const dev_t device = found ? status_of(found).st_dev : 0;
  return folders_[path] = {std::move(found), own, takes_nodes, device};
}

std::vector<std::string> ContainerDev::install(const std::vector<OwnedNode>& nodes, bool in_user_namespace) const {
  std::vector<std::string> troubles;
  std::vector<NewNode> to_mount;
  const auto install_one = [&](const OwnedNode& planned) {
    const DeviceNode& node = planned.node;
    const Folder& place = folder(parent_of(node.path));
    const std::optional<struct stat> existing = existing_node(place.handle, node);
    if (!existing && planned.only_if_present) return;
    if (!existing && !place.is_own) {
      fail("the container's {} is a volume that lacks {}; drop that volume", printable(parent_of(node.path)),
           printable(base_name(node.path)));
    }
    NewNode made{node, planned.owner};
    // A bound node is the host's own inode: changing it would change the host.
    const bool is_own_node = place.takes_nodes && (!existing || existing->st_dev == place.device);
    if (existing) {
      if (planned.keeps_access) keep_access(made, *existing);
      const bool is_so = existing->st_uid == made.owner.uid && existing->st_gid == made.owner.gid &&
                         (existing->st_mode & ALLPERMS) == made.owner.mode;
      if (is_so && (is_own_node || !has_mount_flag(find_below(place.handle, base_name(node.path)), ST_NODEV))) return;
    }
    if (in_user_namespace || !is_own_node) {
      to_mount.push_back(std::move(made));
    } else {
      make_owned_node(place.handle, base_name(node.path), made, mount_label_, existing);
    }
  };
  for (const OwnedNode& planned : nodes) {
    try {
      install_one(planned);
    } catch (const Error& error) {
      if (!planned.only_if_present) troubles.emplace_back(error.what());
    }
  }
  if (to_mount.empty()) return troubles;
  const std::vector<DetachedMount> copies = make_private_nodes(folder("/dev").handle, to_mount, mount_label_);
  for (std::size_t at = 0; at < copies.size(); ++at) mount_node(to_mount[at].node, copies[at]);
  return troubles;
}

void ContainerDev::mount_node(const DeviceNode& node, const DetachedMount& source) const {
  const Folder& holder = folder(parent_of(node.path));
  Fd place = existing_node(holder.handle, node) ? find_below(holder.handle, base_name(node.path)) : Fd();
  if (!place && !holder.is_own) {
    fail("the container's {} is missing from its volume", printable(node.path));
  }
  if (!place) place = make_mount_point(holder.handle, base_name(node.path), false);
  if (is_mount_root(place)) stop_outward_propagation(place);
  source.attach(place, node.path);
}

void ContainerDev::link(const NodeLink& link) const {
  const Folder* holder = find_own_folder(parent_of(link.path));
  if (holder != nullptr && symlinkat(link.target.c_str(), holder->handle.get(), base_name(link.path).c_str()) != 0 &&
      errno != EEXIST) {
    fail_errno("cannot create the container's {}", printable(link.path));
  }
}

const ContainerDev::Folder* ContainerDev::find_own_folder(const std::string& path) const {
  const SpecMount* cover = mount_over(mounts_, path);
  if (cover != nullptr && !cover->is_tmpfs) return nullptr;
  const Folder& found = folder(path);
  return found.is_own ? &found : nullptr;
}

Fd ContainerDev::own_folder(const std::string& path) const {
  const Folder* found = find_own_folder(path);
  return found != nullptr ? find_below(found->handle, ".") : Fd();
}

std::uint64_t ContainerDev::shared_memory_bytes() const {
  const Fd shared = find_below(dev_, "shm");
  struct statfs status {};
  const bool is_tmpfs = shared && is_mount_root(shared) && fstatfs(shared.get(), &status) == 0;
  return is_tmpfs ? status.f_blocks * status.f_bsize : 0;
}

}  // namespace rocport::hook
