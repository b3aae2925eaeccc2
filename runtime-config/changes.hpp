#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "runtime-config/forms.hpp"

namespace rocport::runtime_config {

struct FileChange {
  std::string file;
  FileText before;
  FileText after;
  // For a new file; one that exists keeps its owner and mode.
  mode_t mode = 0644;
};

// As `diff -u` prints it.
std::string unified_diff(const FileChange& change);

// The folders on the way to `file` that do not exist yet, innermost first.
std::vector<std::string> missing_folders(const std::string& file);

// Removes those of `folders` that are empty.
void remove_empty_folders(const std::vector<std::string>& folders);

// In order, each atomically. If one fails, those before it are put back. A signal to stop waits until the end.
void apply_changes(const std::vector<FileChange>& changes);

}  // namespace rocport::runtime_config
