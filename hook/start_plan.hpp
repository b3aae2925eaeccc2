#pragma once

#include <functional>
#include <string>
#include <tuple>
#include <vector>

#include "core/grant/edits.hpp"
#include "core/grant/spec_mounts.hpp"
#include "hook/report.hpp"
#include "hook/rocm/lending.hpp"

namespace rocport::hook {

// All that the hook is to do to one container. The planner makes it, and the hook's own process only applies it.
struct StartPlan {
  std::string container_id;
  // Empty if the container is left alone.
  std::string root_path;
  std::vector<SpecMount> mounts;
  std::string mount_label;
  // In a user namespace, whose the new files are.
  Owner owner_of_files;
  // Its /dev can take nodes and the report.
  bool has_dev = false;
  // The nodes are the host's own, to be bound in.
  bool rootless = false;
  // What was asked for stops the container if it fails. What was not becomes a note.
  bool insists_on_nodes = false;
  bool insists_on_rocm = false;
  ContainerEdits edits;
  RocmPlan rocm;
  Report report;

  void add_notes(const std::vector<std::string>& notes);
  void add_trouble(const std::string& text, bool is_fatal);
  // Each returns whether the step went well.
  bool try_for_nodes(const std::function<void()>& step);
  bool try_for_rocm(const std::function<void()>& step);
  bool try_for_all(const std::function<void()>& step) const;

  static auto fields(auto& self) {
    return std::tie(self.container_id, self.root_path, self.mounts, self.mount_label, self.owner_of_files, self.has_dev,
                    self.rootless, self.insists_on_nodes, self.insists_on_rocm, self.edits.nodes, self.edits.rules,
                    self.edits.links, self.rocm, self.report);
  }
};

}  // namespace rocport::hook
