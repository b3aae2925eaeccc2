#pragma once

#include <sys/statvfs.h>

#include <cstdint>
#include <string>

#include "core/sys/fd.hpp"

// Paths that someone else controls, resolved by the kernel inside a folder that we hold open.
// Both give an O_PATH descriptor, which touches no device and waits on no FIFO; or an empty one, with errno set.
namespace rocport::inline core {

// Absolute links and ".." stay inside `root`; the magic links of /proc are refused.
Fd find_in_root(const Fd& root, const std::string& path);

// Follows no link at all: ELOOP for one on the way, and the link itself if it comes last.
Fd find_below(const Fd& folder, const std::string& path);

// Opens for reading the very file that an O_PATH descriptor names.
Fd reopen_for_reading(const Fd& found, std::string_view name);

std::uint64_t mount_id_of(const Fd& file);
bool is_mount_root(const Fd& file);
// ST_RDONLY, ST_NODEV and so on.
bool has_mount_flag(const Fd& file, unsigned long flag);
// Its magic number; 0 if that cannot be read.
long file_system_of(const Fd& file);
bool is_on_file_system(const Fd& file, long magic);

}  // namespace rocport::core
