#include "dra/node_view.hpp"

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"

namespace rocport::dra {
namespace {

bool is_unchanged(const std::optional<struct stat>& now, const std::optional<struct stat>& before) {
  if (!now || !before) return !now && !before;
  return same_file(*now, *before) && now->st_ctim.tv_sec == before->st_ctim.tv_sec &&
         now->st_ctim.tv_nsec == before->st_ctim.tv_nsec;
}

}  // namespace

NodeView::NodeView(const DraOptions& options)
    : options_(options),
      events_(options.paths),
      monitor_(options.paths),
      spec_(options.paths, options.cdi_spec, options.hook_path) {}

NodeLook NodeView::look(bool afresh) {
  const std::scoped_lock lock(mutex_);
  const bool changed = events_.changed() || !is_unchanged(status_of(options_.cdi_spec), spec_status_);
  if (last_.snapshot && !changed && !afresh) return last_;
  last_.snapshot = monitor_.refresh();
  const node::NodeSnapshot& node = *last_.snapshot;
  last_.trouble = node.settings ? node.inventory_trouble : node.settings_trouble;
  try {
    if (last_.trouble.empty() && node.settings) last_.hook_path = spec_.keep(node.inventory, *node.settings);
  } catch (const Error& error) {
    last_.trouble = error.what();
  }
  spec_status_ = status_of(options_.cdi_spec);
  if (!last_.trouble.empty()) {
    trouble_.say(last_.trouble + "; preparing no claim meanwhile");
  } else if (!node.settings_trouble.empty()) {
    trouble_.say(node.settings_trouble + "; the earlier settings stay in force");
  } else {
    trouble_.clear();
  }
  return last_;
}

}  // namespace rocport::dra
