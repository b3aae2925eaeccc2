// rocport-runtime: edits a GPU container's bundle, then becomes the real runtime.
#include <unistd.h>

#include "core/grant/spec.hpp"
#include "core/grant/spec_edits.hpp"
#include "core/start/access.hpp"
#include "core/start/docker_record.hpp"
#include "core/start/resolve.hpp"
#include "core/start/runtime_call.hpp"
#include "core/start/runtime_log.hpp"
#include "core/start/unserved.hpp"
#include "core/sys/atomic_write.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/output.hpp"
#include "core/sys/system_log.hpp"
#include "core/sys/text.hpp"
#include "shim/real_runtime.hpp"
#include "shim/spec_edit.hpp"

namespace rocport::shim {
namespace {

// Not on standard error: that is the container's, or part of what the engine parses.
void warn(const RuntimeCall& call, std::string_view message) {
  send_to_system_log(LOG_WARNING, "rocport-runtime", call.container_id, message);
  RuntimeLog(call, O_CREAT).write("warning", message);
}

class BundleEditor {
 public:
  BundleEditor(const RuntimeCall& call, const HostPaths& paths, const StartSettings& settings,
               const std::string& runtime)
      : call_(call),
        paths_(paths),
        settings_(settings),
        runtime_(runtime),
        bundle_config_(call.bundle + "/config.json"),
        path_(call.config.empty() || call.config == "config.json" ? bundle_config_ : call.config) {}

  void edit() {
    const std::string text = read_file(path_, kLargestSpec);
    if (!needs_parsing(text)) return;
    // Static, so that exec frees the tree in one step.
    static Json spec;
    std::optional<Container> container = parse_spec(text, path_, spec);
    if (!container) return;
    const Json found = container->door == Door::shim || container->door == Door::adopted ? spec : Json();
    const bool reused = take_out_earlier_grant(spec);
    if (reused) container = read_container(spec, path_);
    take_docker_request(spec, *container);

    std::optional<Grant> grant;
    if (concerns_us(*container)) {
      grant = resolve_grant(paths_, settings_, *container,
                            identity_of(*container, call_.container_id, getpid(), Door::shim));
    }
    if (grant) std::ranges::for_each(grant->notes, [&](const std::string& note) { warn(call_, note); });
    if (call_.restores) {
      if (grant) judge_restore(*grant);
      return;
    }
    try {
      const bool added = grant && !grant->hands_off && add(spec, *container, *grant);
      if (reused ? spec != found : added) write(spec);
    } catch (const Error& error) {
      if (reused || grant->insists()) throw;
      warn(call_, fmt::format("left as the engine made it: {}", error.what()));
    }
  }

 private:
  // CRIU rebuilds the container's mounts after the hooks have run, and crun runs none.
  void judge_restore(const Grant& grant) const {
    if (grant.insists()) fail("{}", kNoRestore);
    if (!grant.gpus.empty()) warn(call_, "left as the engine made it: it is restored, so its GPUs are not booked");
  }

  bool add(Json& spec, const Container& container, const Grant& grant) const {
    if (path_ != bundle_config_ && real_path(path_) != real_path(bundle_config_)) {
      fail("the hook reads only the bundle's config.json, so a GPU container cannot use --config {}", quote(path_));
    }
    ShimOptions options{sibling_program(kHookProgram), call_.container_id, settings_.settings.allow_memory_policy};
    if (access(options.hook_path.c_str(), X_OK) != 0) {
      fail_errno("cannot run {}, which belongs beside the shim", options.hook_path);
    }
    if (grant.rootless) options.groups = groups_for_access(container, grant.needed, is_crun(runtime_), paths_);
    return apply_edits(spec, shim_edits(container, grant, options));
  }

  // The runtime reads it at once, and after a power cut the engine writes it anew.
  void write(const Json& spec) const { write_atomically(path_, dump_json(spec), {.durable = false}); }

  const RuntimeCall& call_;
  const HostPaths& paths_;
  const StartSettings& settings_;
  const std::string& runtime_;
  std::string bundle_config_;
  std::string path_;
};

}  // namespace
}  // namespace rocport::shim

int main(int argc, char** argv) {
  using namespace rocport;
  using namespace rocport::shim;
  if (argc < 1) return 2;
  RuntimeCall call;
  try {
    call = parse_runtime_call({argv + 1, argv + argc});
    const HostPaths paths;
    const StartSettings settings = read_start_settings(paths);
    std::string runtime = find_real_runtime(settings.settings.runtime);
    if (!settings.error.empty()) {
      const bool known = settings.known || !settings.settings.runtime.empty();
      warn(call, fmt::format("calling {}, {}, because the settings are broken: {}", runtime,
                             known ? "the runtime last read" : "the default", settings.error));
    }
    refuse_endless_loop(runtime);
    if (call.creates || call.restores) BundleEditor(call, paths, settings, runtime).edit();
    argv[0] = runtime.data();
    execv(argv[0], argv);
    fail_errno("cannot run {}", printable(runtime));
  } catch (const std::exception& error) {
    log_line(error.what());
    RuntimeLog(call, O_CREAT).write("error", error.what());
    return 1;
  }
}
