#pragma once

#include <sys/types.h>

namespace rocport::hook {

// No phase can start a program, load a module, signal a process or open a network connection.
enum class Phase {
  // The hook's own process, in this order.
  start,
  without_device_rules,
  inside_container,
  report,
  // Its child, which reads the spec, the settings and sysfs, and books the GPUs. It cannot mount, trace or load eBPF.
  planner,
  // That one's child, which alone opens files of the image. It can read any file, and change none of root's.
  image_reader,
};

// Keeps only the capabilities and system calls that the phase uses.
void enter_phase(Phase phase);

// Files made from now on belong to these ids. A user namespace's file systems refuse any that they do not map. It
// clears the effective capabilities over files, until the next phase is entered.
void create_files_as(uid_t uid, gid_t gid);

}  // namespace rocport::hook
