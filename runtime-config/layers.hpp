#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/sys/json.hpp"
#include "runtime-config/forms.hpp"

namespace rocport::runtime_config {

// Reading an engine's files, one over the other, and the values in them.

// One file of a configuration that several make up. A missing one has no keys.
struct Layer {
  std::string file;
  Json keys = Json::object();
};

Layer read_layer(FileForm form, const std::string& file);

// Later layers win, key by key.
Json merged(const std::vector<Layer>& layers);

// Whether `keys`, read after `patch`, give one of its keys another value.
bool overrides(const Json& keys, const Json& patch);

[[noreturn]] void fail_overridden(const std::string& later_file, const std::string& our_file);

// The strings of a list; none for any other value.
std::vector<std::string> strings_of(const Json& list);

// Appends those of `more` that `list` lacks.
std::vector<std::string> append_unique(std::vector<std::string> list, const std::vector<std::string>& more);

std::optional<bool> flag_of(const Json& value);

}  // namespace rocport::runtime_config
