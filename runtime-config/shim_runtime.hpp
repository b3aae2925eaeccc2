#pragma once

#include <string>
#include <vector>

#include "core/host/paths.hpp"
#include "runtime-config/configure.hpp"
#include "runtime-config/records.hpp"

// The shim has one setting `runtime` for all engines, and one runtime cannot manage what another started.
namespace rocport::runtime_config {

struct Program {
  // As a file names it: a name or an absolute path. Empty for none.
  std::string name;
  // Where that leads; empty if it is not installed.
  std::string path;
};

struct ShimFacts {
  std::string settings_file;
  Program setting;
  // What the shim calls with no setting.
  Program fallback;
  bool may_record = true;
  // An engine has the shim already, so containers may be running on what it calls now.
  bool in_use = false;
  // rocport recorded the setting, and not for an engine's default.
  bool provisional = false;
  // It was recorded for Podman alone, and that runtime has no container now.
  bool yields = false;
  // Another engine whose default is the shim, and for which the setting was recorded.
  std::string default_of;
};

// What an engine runs when it does not run the shim.
struct RuntimeWish {
  Program program;
  // The engine ships with it: nobody chose it.
  bool is_stock = false;
  // The shim is about to replace it as the default.
  bool takes_over = false;
};

struct RuntimeChoice {
  std::string calls;
  // The set-up relies on the setting, which is to be `calls`.
  bool recorded = false;
  std::vector<std::string> notes;
};

ShimFacts read_shim_facts(const ConfigureRequest& request, const std::vector<UndoRecord>& records,
                          const HostPaths& paths);

// No program, if `name` is empty or the shim itself.
RuntimeWish wish_for(const ConfigureRequest& request, const std::string& name, bool is_stock);

// Pure. It is an Error if the default cannot be taken over without moving containers to a runtime that nobody chose.
RuntimeChoice choose_runtime(const RuntimeWish& wish, const ShimFacts& shim);

}  // namespace rocport::runtime_config
