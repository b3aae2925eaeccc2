#include "runtime-config/configure.hpp"

#include <algorithm>
#include <filesystem>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/containerd_files.hpp"
#include "runtime-config/records.hpp"

namespace rocport::runtime_config {
namespace {

void refuse_special_file(const std::string& file) {
  const std::optional<struct stat> status = status_of(file);
  if (status && !S_ISREG(status->st_mode)) fail("{} is not an ordinary file", printable(file));
}

FileText read_config(const std::string& file) {
  refuse_special_file(file);
  return read_file_if_present(file, kLargestConfig);
}

// Missing, or as a package ships it for Docker's sake on a host that kubeadm has not set up.
bool is_unused_by_kubernetes(const std::string& config, const HostPaths& paths) {
  const ContainerdFiles files = read_containerd_files(config);
  if (!status_of(config) || files.cri_disabled) return true;
  return runtimes_in(files.effective_cri()).empty() && !status_of(paths.var_lib + "/kubelet/config.yaml");
}

std::string the_hosts_config(Engine engine, const HostPaths& paths) {
  std::vector<std::string> configs = engine_configs(engine, paths);
  if (configs.size() > 1 && is_unused_by_kubernetes(configs.front(), paths)) configs.erase(configs.begin());
  if (configs.size() > 1) {
    fail("this host has several containerd configurations: {}; choose one with --config", join(configs, ", "));
  }
  return configs.front();
}

std::vector<std::string> restarts_for(const ConfigureRequest& request, const std::string& config, bool reloads,
                                      const HostPaths& paths) {
  if (request.engine == Engine::podman) return {};
  if (request.engine == Engine::crio) return {"systemctl restart crio"};
  if (request.engine == Engine::docker) {
    const bool rootless = is_rootless_docker(request, config, paths);
    return {fmt::format("systemctl {}{} docker{}", rootless ? "--user " : "", reloads ? "reload" : "restart",
                        rootless && request.by_root ? "  # as the user whose file it is" : "")};
  }
  const std::string generator = generator_of(config);
  if (generator == "k3s") return {"systemctl restart k3s  # on an agent: k3s-agent"};
  if (generator == "rke2") return {"systemctl restart rke2-server  # on an agent: rke2-agent"};
  if (generator == "microk8s") return {"snap restart microk8s.daemon-containerd"};
  // It watches its drop-ins.
  if (generator == "k0s") return {};
  return {"systemctl restart containerd"};
}

// One run: works out every change in memory, then makes them.
class ConfigTransaction {
 public:
  ConfigTransaction(ConfigureRequest request, const HostPaths& paths)
      : request_(std::move(request)), paths_(paths), records_(read_records(paths)) {}

  void add() {
    if (request_.config.empty()) request_.config = the_hosts_config(request_.engine, paths_);
    refuse_special_file(request_.config);
    const Plan plan = make_plan();
    outcome_.notes = append_unique(plan.notes, plan.runtime.notes);
    // First, so that no engine ever finds the shim as its default before the shim knows what to call.
    if (plan.runtime.recorded) edit({paths_.settings, FileForm::toml, {{"runtime", plan.runtime.calls}}});
    for (const FilePatch& patch : plan.patches) edit(patch);
    if (!outcome_.changes.empty()) outcome_.restarts = restarts_for(request_, request_.config, plan.reloads, paths_);
  }

  // Two passes. The first undoes what the records know of: a file goes back only when its last user leaves, since
  // engines share the settings and hooks.d. The second is for files with no record, where our runtime was put by hand
  // or came from another host. Their original is not known, so they only lose what bears our name. A file that has a
  // record is never stripped: either the first pass has restored it, or another engine still needs it.
  void remove() {
    std::vector<std::string> configs = recorded_configs();
    std::vector<std::string> recorded_files;
    // Last first, so that the settings go after what relies on them.
    for (auto record = records_.rbegin(); record != records_.rend(); ++record) {
      recorded_files.push_back(record->file);
      const auto is_leaving = [&](const SetUp& user) {
        return is_ours(user) && std::ranges::count(configs, user.config) != 0;
      };
      if (std::erase_if(record->users, is_leaving) != 0 && record->users.empty()) undo(*record);
    }
    std::erase_if(records_, [](const UndoRecord& record) { return record.users.empty(); });
    for (const std::string& config : configs) add_restarts(config);

    configs = append_unique(
        configs, request_.config.empty() ? engine_configs(request_.engine, paths_) : std::vector{request_.config});
    for (const std::string& config : configs) {
      for (const std::string& file : files_of(config)) {
        if (std::ranges::any_of(recorded_files, [&](const std::string& other) { return same_path(file, other); })) {
          continue;
        }
        recorded_files.push_back(file);
        const FileText present = read_config(file);
        if (change(file, present, stripped(form_of(request_.engine, file), present, file))) add_restarts(config);
      }
    }
  }

  ConfigureOutcome finish() {
    const std::string file = records_file(paths_);
    const FileChange records{file, read_file_if_present(file, kLargestRecords), records_text(records_), 0600};
    if (request_.dry_run) return outcome_;
    std::vector<FileChange> changes = outcome_.changes;
    // If the power fails in between, the records cover too much rather than too little.
    if (records.before != records.after) changes.insert(request_.remove ? changes.end() : changes.begin(), records);
    apply_changes(changes);
    // Files share folders, and any of them may have been the one to make the outer ones.
    std::ranges::sort(emptied_folders_, std::greater());
    remove_empty_folders(emptied_folders_);
    return outcome_;
  }

 private:
  Plan make_plan() const {
    const ShimFacts shim = read_shim_facts(request_, records_, paths_);
    if (request_.engine == Engine::docker) return plan_docker(request_, shim, paths_);
    if (request_.engine == Engine::containerd) return plan_containerd(request_, shim, paths_);
    return request_.engine == Engine::crio ? plan_crio(request_, shim, paths_) : plan_podman(request_, shim, paths_);
  }

  bool is_ours(const SetUp& user) const { return user.engine == name_of(request_.engine); }

  UndoRecord* record_of(const std::string& file) {
    const auto found =
        std::ranges::find_if(records_, [&](const UndoRecord& each) { return same_path(each.file, file); });
    return found == records_.end() ? nullptr : &*found;
  }

  bool change(const std::string& file, const FileText& before, const FileText& after) {
    if (before != after) outcome_.changes.push_back({file, before, after});
    return before != after;
  }

  void edit(const FilePatch& patch) {
    const FileText present = read_config(patch.file);
    const std::string written = with_patch(patch.form, present, patch.keys, patch.file);
    UndoRecord* record = record_of(patch.file);
    if (change(patch.file, present, written)) {
      const FileText original = record == nullptr ? present : reverted(record->edit, present, patch.file);
      if (record == nullptr) record = &records_.emplace_back(UndoRecord{.file = patch.file});
      record->edit = {patch.form, original, written};
      record->folders = append_unique(missing_folders(patch.file), record->folders);
    }
    const auto is_this = [&](const SetUp& user) { return is_ours(user) && same_path(user.config, request_.config); };
    if (record != nullptr && std::ranges::none_of(record->users, is_this)) {
      record->users.push_back({std::string(name_of(request_.engine)), request_.config});
    }
  }

  // The set-ups that --remove is about. --config may also name a file that one of them changed.
  std::vector<std::string> recorded_configs() const {
    std::vector<std::string> configs;
    for (const UndoRecord& record : records_) {
      for (const SetUp& user : record.users) {
        const bool named = request_.config.empty() || same_path(user.config, request_.config) ||
                           same_path(record.file, request_.config);
        if (is_ours(user) && named) configs = append_unique(configs, {user.config});
      }
    }
    return configs;
  }

  void undo(const UndoRecord& record) {
    const FileText present = read_config(record.file);
    change(record.file, present, reverted(record.edit, present, record.file));
    emptied_folders_ = append_unique(emptied_folders_, record.folders);
  }

  // Where our runtime can be without a record: put there by hand, or copied from another host.
  std::vector<std::string> files_of(const std::string& config) const {
    std::vector<std::string> files = {config};
    if (request_.engine == Engine::podman || request_.engine == Engine::crio) {
      if (form_of(request_.engine, config) == FileForm::hook) return files;
      files.push_back(our_hook_file(paths_));
    }
    try {
      files = append_unique(files, view_engine(request_.engine, config, paths_).files);
      // A generated file is not ours to edit, and loses our keys at the next start.
      if (request_.engine == Engine::containerd) {
        const std::string input = read_containerd_files(config).generator_input;
        if (!input.empty()) return {input};
      }
    } catch (const Error&) {
      // A broken configuration stops the removal only if a file of `files` has our name in it.
    }
    return files;
  }

  // Docker keeps a runtime that is gone from its file over a reload.
  void add_restarts(const std::string& config) {
    if (!outcome_.changes.empty()) {
      outcome_.restarts = append_unique(outcome_.restarts, restarts_for(request_, config, false, paths_));
    }
  }

  ConfigureRequest request_;
  const HostPaths& paths_;
  std::vector<UndoRecord> records_;
  std::vector<std::string> emptied_folders_;
  ConfigureOutcome outcome_;
};

// Two runs at once would lose each other's records. These hold whole configurations, so only their owner reads them.
Fd lock_records(const ConfigureRequest& request, const HostPaths& paths) {
  if (!request.dry_run && !request.remove) make_directories(paths.undo_folder(), 0700);
  Fd folder = try_open(paths.undo_folder(), O_RDONLY | O_DIRECTORY);
  return folder ? lock_open_file(std::move(folder), paths.undo_folder(), std::chrono::minutes(2)) : Fd();
}

}  // namespace

ConfigureOutcome configure_engine(const ConfigureRequest& request, const HostPaths& paths) {
  ConfigureRequest resolved = request;
  if (!request.config.empty()) {
    const std::string whole = std::filesystem::absolute(request.config);
    // Past a link, ".." is not what it looks like.
    resolved.config = contains(whole, "..") ? std::filesystem::weakly_canonical(whole).string() : clean_path(whole);
    if (request.engine == Engine::containerd) resolved.config = editable_root(resolved.config);
  }
  const Fd lock = lock_records(request, paths);
  ConfigTransaction run(resolved, paths);
  if (request.remove) {
    run.remove();
  } else {
    run.add();
  }
  return run.finish();
}

}  // namespace rocport::runtime_config
