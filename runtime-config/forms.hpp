#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/sys/json_fwd.hpp"

// How our keys get into each kind of file and out again. Pure, like document.hpp.
namespace rocport::runtime_config {

enum class FileForm {
  json,
  toml,
  // A hooks.d file, which is ours as a whole.
  hook,
  // The Go template of k3s or RKE2. It is not TOML: only the lines between our two marks are ever parsed.
  go_template,
};

// Nothing stands for a missing file.
using FileText = std::optional<std::string>;

// A file before and after our keys went in.
struct EditedText {
  FileForm form = FileForm::toml;
  FileText original;
  std::string written;
};

std::string with_patch(FileForm form, const FileText& present, const Json& patch, const std::string& name);
FileText reverted(const EditedText& edit, const FileText& present, const std::string& name);

// For a file of which no record exists: without what bears our name.
FileText stripped(FileForm form, const FileText& present, const std::string& name);

// Those of our keys that `present` no longer holds with our value.
std::vector<std::string> lost_keys(const EditedText& edit, const FileText& present, const std::string& name);

// The keys of a file; of a template, only ours.
Json keys_of(FileForm form, const FileText& text, const std::string& name);

// The program of a hooks.d file if it is rocport-hook, else "".
std::string our_hook_program(const Json& hook_file);

}  // namespace rocport::runtime_config
