#pragma once

#include <sys/types.h>

namespace rocport::hook {

// Keeps only the capabilities and system calls that the hook uses. From here on it cannot start a program, load a
// module, signal a process or open a network connection.
void confine_hook();

// Files made from now on belong to these ids. A user namespace's file systems refuse any that they do not map.
void create_files_as(uid_t uid, gid_t gid);

}  // namespace rocport::hook
