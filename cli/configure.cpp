#include "runtime-config/configure.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "cli/commands.hpp"
#include "core/config/settings.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct ConfigureOptions {
  std::string engine;
  runtime_config::ConfigureRequest request;
};

// An engine whose default runtime is missing starts no container at all.
std::string installed_program(std::string_view name) {
  std::string path = sibling_program(name);
  if (access(path.c_str(), X_OK) != 0) fail_errno("{} must be installed beside rocport", printable(path));
  return path;
}

// The owner of a rootless engine keeps the undo records at home.
HostPaths paths_of_this_user() {
  HostPaths paths;
  const char* home = std::getenv("HOME");
  if (geteuid() != 0 && home != nullptr && home[0] == '/') paths.state = std::string(home) + "/.local/state/rocport";
  return paths;
}

// Rootless Docker's file, if this user has that file or its service; else "".
std::string rootless_docker_config() {
  const char* home = std::getenv("HOME");
  const char* chosen = std::getenv("XDG_CONFIG_HOME");
  if (home == nullptr || home[0] != '/') return "";
  const std::string folder = chosen != nullptr && chosen[0] == '/' ? chosen : std::string(home) + "/.config";
  const std::string config = folder + "/docker/daemon.json";
  return status_of(config) || status_of(folder + "/systemd/user/docker.service") ? config : "";
}

void report_changes(const runtime_config::ConfigureOutcome& outcome, bool dry_run) {
  for (const runtime_config::FileChange& change : outcome.changes) {
    const char* verb = change.before ? "Changed" : "Created";
    print(dry_run ? runtime_config::unified_diff(change)
                  : fmt::format("{} {}\n", change.after ? verb : "Removed", printable(change.file)));
  }
  if (outcome.changes.empty()) return dry_run ? log_line("nothing to change") : print("Nothing to change.\n");
  for (const std::string& note : outcome.notes) log_event("note: {}", note);
  if (dry_run) return;
  for (const std::string& restart : outcome.restarts) print(fmt::format("To apply it, run: {}\n", restart));
  if (outcome.restarts.empty()) print("It applies to new containers; no restart is needed.\n");
}

void run_configure(const ConfigureOptions& options) {
  runtime_config::ConfigureRequest request = options.request;
  if (request.remove && request.make_default) throw UsageError("--remove also undoes --default; give one of the two");
  request.engine = *std::ranges::find(runtime_config::kEngines, options.engine, runtime_config::name_of);
  request.by_root = geteuid() == 0;
  if (!request.by_root && request.engine == runtime_config::Engine::docker && request.config.empty() &&
      !request.remove) {
    request.config = rootless_docker_config();
  }
  const HostPaths paths = paths_of_this_user();
  if (!request.remove) request.shim = installed_program("rocport-runtime");
  if (!request.remove) request.hook = installed_program("rocport-hook");
  // The settings are about to be edited, and to matter to every container.
  if (request.make_default) read_settings(paths.settings);
  runtime_config::ConfigureOutcome outcome = runtime_config::configure_engine(request, paths);
  if (!request.remove) {
    outcome.notes.push_back(fmt::format(
        "a container with a GPU, also one that only has --device /dev/kfd and /dev/dri, is lent the host's ROCm at "
        "/opt/rocm, read-only; to turn that off, set rocm = \"none\" in {}",
        paths.settings));
  }
  report_changes(outcome, request.dry_run);
}

}  // namespace

void define_configure(CLI::App& command) {
  static ConfigureOptions options;
  std::vector<std::string> names(runtime_config::kEngines.size());
  std::ranges::transform(runtime_config::kEngines, names.begin(), runtime_config::name_of);
  command.add_option("engine", options.engine, "The engine to set up")->check(CLI::IsMember(names))->required();
  command.add_option("--config", options.request.config, "The engine's configuration file, if not the standard one");
  command.add_flag("--default", options.request.make_default, "Make rocport the default runtime, over the present one");
  command.add_flag("--dry-run", options.request.dry_run, "Print the changes as a diff, and make none");
  command.add_flag("--remove", options.request.remove, "Undo the set-up");
  command.callback([] { run_configure(options); });
}

}  // namespace rocport::cli
