#pragma once

#include <string>
#include <vector>

#include "core/host/paths.hpp"
#include "runtime-config/engine.hpp"
#include "runtime-config/forms.hpp"

// What `--remove` needs to know about each file that `rocport configure` changed.
namespace rocport::runtime_config {

// One set-up: an engine, and the main file that it was run for.
struct SetUp {
  std::string engine;
  std::string config;
};

struct UndoRecord {
  std::string file;
  EditedText edit;
  // The settings and the hook file can serve several; such a file is put back when the last one goes.
  std::vector<SetUp> users;
  // The folders that we made for it, innermost first.
  std::vector<std::string> folders;
};

std::string records_file(const HostPaths& paths);
std::vector<UndoRecord> read_records(const HostPaths& paths);

// The content of records_file(): none if there is no record.
FileText records_text(const std::vector<UndoRecord>& records);

constexpr std::size_t kLargestRecords = 16 * kLargestConfig;

}  // namespace rocport::runtime_config
