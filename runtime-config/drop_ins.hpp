#pragma once

#include <string>
#include <vector>

#include "runtime-config/plan.hpp"

// Podman and CRI-O share their hooks.d code, and both read a main file and then a folder of drop-ins.
namespace rocport::runtime_config {

// An engine's files, each cut down to the table with runtimes and hooks: [engine] or [crio.runtime].
struct DropIns {
  std::vector<Layer> layers;
  // The one that gets our keys; it is among the layers even if it is missing.
  std::string ours;
  // Our lists add to those in force rather than repeat them, which differ from user to user.
  bool appends = false;
};

// FILE.d holds the drop-ins of FILE, whichever of the two `ours` is.
std::string main_file_of(const std::string& ours);

// The main file and its drop-ins, in the engine's order.
std::vector<std::string> main_and_drop_ins(Engine engine, const std::string& ours);

DropIns read_drop_ins(Engine engine, const std::vector<std::string>& files, const std::string& ours);

// A list, and what the engine has for it when no file sets it.
struct ListKey {
  std::string name;
  std::vector<std::string> built_in;
};

std::vector<std::string> list_in_force(const std::vector<Layer>& layers, const ListKey& key);

// Sets the list in `keys` so that it holds `item`, unless it does already.
void extend_list(Json& keys, const DropIns& files, const ListKey& key, const std::string& item);

// The last file after ours that would undo one of `keys`; empty if there is none.
std::string overriding_file(const DropIns& files, const Json& keys);
void refuse_later_overrides(const DropIns& files, const Json& keys);

ListKey hooks_key(const HostPaths& paths);
FilePatch hook_patch(const std::string& file, const std::string& program);
void add_hook_folder(Plan& plan, Json& keys, const DropIns& files, const std::string& hook, const HostPaths& paths);

// All but the runtimes.
EngineView view_of_drop_ins(const DropIns& files, const std::string& config, const HostPaths& paths);

}  // namespace rocport::runtime_config
