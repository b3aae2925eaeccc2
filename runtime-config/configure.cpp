#include "runtime-config/configure.hpp"

#include <algorithm>
#include <filesystem>

#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/lock.hpp"
#include "core/sys/subprocess.hpp"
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

std::string the_hosts_config(Engine engine, const HostPaths& paths) {
  std::vector<std::string> configs = engine_configs(engine, paths);
  if (configs.size() > 1 && !status_of(configs.front())) configs.erase(configs.begin());
  if (configs.size() > 1) {
    fail("this host has several containerd configurations: {}; choose one with --config", join(configs, ", "));
  }
  return configs.front();
}

std::vector<std::string> restarts_for(Engine engine, const std::string& config) {
  if (engine == Engine::podman) return {};
  if (engine != Engine::containerd) return {fmt::format("systemctl restart {}", name_of(engine))};
  const std::string generator = generator_of(config);
  if (generator == "k3s") return {"systemctl restart k3s  # on an agent: k3s-agent"};
  if (generator == "rke2") return {"systemctl restart rke2-server  # on an agent: rke2-agent"};
  if (generator == "k0s") return {"systemctl restart k0sworker  # on a controller: k0scontroller"};
  return {"systemctl restart containerd"};
}

// AMD's name counts too: either it is our shim, or it is the one that ours stands in for.
bool is_shim(const std::string& program, const std::string& shim) {
  const std::string name = base_name(program);
  return name == base_name(shim) || name == "amd-container-runtime" || same_path(program, shim);
}

// One run: works out every change in memory, then makes them.
class ConfigTransaction {
 public:
  ConfigTransaction(ConfigureRequest request, const HostPaths& paths)
      : request_(std::move(request)), paths_(paths), records_(read_records(paths)) {}

  void add() {
    if (request_.config.empty()) request_.config = the_hosts_config(request_.engine, paths_);
    refuse_special_file(request_.config);
    Plan plan = make_plan();
    outcome_.notes = std::move(plan.notes);
    // First, so that no engine ever finds the shim as its default before the shim knows what to call.
    if (!plan.runtime.empty() && !is_shim(plan.runtime, request_.shim)) record_runtime(plan);
    for (const FilePatch& patch : plan.patches) edit(patch);
    if (!outcome_.changes.empty()) outcome_.restarts = restarts_for(request_.engine, request_.config);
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
    if (request_.engine == Engine::docker) return plan_docker(request_);
    if (request_.engine == Engine::containerd) return plan_containerd(request_, paths_);
    return request_.engine == Engine::crio ? plan_crio(request_, paths_) : plan_podman(request_, paths_);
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

  // The shim has one `runtime` for all engines.
  void record_runtime(const Plan& plan) {
    const std::string file = paths_.settings;
    std::string runtime = plan.runtime;
    const std::string present(text_member(read_layer(FileKind::toml, file).keys, "runtime"));
    const UndoRecord* record = record_of(file);
    if (!present.empty() && present != runtime && !is_shim(present, request_.shim)) {
      if (plan.runtime_is_stock) {
        outcome_.notes.push_back(
            fmt::format("the shim calls {}, as {} says, and not {}", quote(present), file, quote(runtime)));
        runtime = present;
      } else if (record != nullptr) {
        refuse_if_needed_by_others(*record, present, runtime);
      }
    }
    if (!find_system_program(runtime)) {
      outcome_.notes.push_back(
          fmt::format("the shim will not find {}; give its full path as runtime in {} first", quote(runtime), file));
    }
    edit({file, FileKind::toml, {{"runtime", runtime}}});
  }

  void refuse_if_needed_by_others(const UndoRecord& settings, const std::string& present,
                                  const std::string& wanted) const {
    for (const SetUp& user : settings.users) {
      if (is_ours(user) || !status_of(user.config)) continue;
      fail("the shim calls {} for {}, and cannot call {} for {}; leave out --default, or set runtime = {} in {} first",
           quote(present), printable(user.engine), quote(wanted), name_of(request_.engine), quote(wanted),
           settings.file);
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
      if (form_of(request_.engine, config) == FileKind::hook) return files;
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

  void add_restarts(const std::string& config) {
    if (!outcome_.changes.empty()) {
      outcome_.restarts = append_unique(outcome_.restarts, restarts_for(request_.engine, config));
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
