#include "cli/doctor/trials.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <span>
#include <system_error>

#include "cdi/spec.hpp"
#include "cdi/spec_file.hpp"
#include "cli/doctor/trial_image.hpp"
#include "core/grant/nodes.hpp"
#include "core/holdings/holdings.hpp"
#include "core/sys/deferred_signals.hpp"
#include "core/sys/files.hpp"
#include "core/sys/json.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"
#include "runtime-config/layers.hpp"

namespace rocport::cli {
namespace {

using Words = std::vector<std::string>;

Words joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

Finished call(const Words& command) {
  return run_subprocess(command, std::chrono::minutes(2));
}

// An engine's complaint, on one line.
std::string complaint_of(const Finished& finished) {
  if (finished.errors.empty()) return "it ended with no error, and printed " + quote(finished.output);
  std::string text = finished.errors.substr(0, 1000);
  std::ranges::replace(text, '\n', ' ');
  return text;
}

// All but the exclusive GPUs that a container holds.
std::vector<Gpu> gpus_to_try(const HostReport& host) {
  const std::vector<Holding> holdings = live_holdings(host.paths);
  std::vector<Gpu> gpus;
  for (const node::GpuStatus& each : host.node.gpus) {
    const auto holds_it = [&](const Holding& holding) { return holding.holds(each.gpu.name); };
    if (!each.policy.exclusive || std::ranges::none_of(holdings, holds_it)) gpus.push_back(each.gpu);
  }
  return gpus;
}

class Trials {
 public:
  Trials(const HostReport& host, const std::vector<Gpu>& gpus, Diagnosis& diagnosis)
      : host_(host), diagnosis_(diagnosis), image_(geteuid() == 0 ? host.paths.var_lib : "/tmp") {
    Words indices;
    for (const Gpu& gpu : gpus) {
      nodes_.push_back(render_node(gpu.render_minor).path);
      indices.push_back(std::to_string(gpu.index));
      cdi_options_.push_back("--device=" + cdi::qualified_cdi_name(gpu.name));
    }
    const bool all_are_offered = std::ranges::all_of(host.node.gpus, &node::GpuStatus::is_offered);
    selector_ = all_are_offered && gpus.size() == host.node.inventory.gpus.size() ? "all" : join(indices, ",");
  }

  void try_shim_alone() {
    image_.write_config(selector_, nodes_);
    const Words shim = {host_.shim, "--root", image_.folder() + "/state"};
    conclude("the shim with no engine", call(joined(shim, {"run", "--bundle", image_.folder(), image_.name()})),
             joined(shim, {"delete", "--force", image_.name()}));
  }

  // ctr goes round the CRI plugin, whose settings only a pod can try.
  void try_containerd(const Installation& engine) {
    if (engine.view.shim.empty() || !answers(engine, call({"ctr", "--connect-timeout=5s", "version"}))) return;
    // On a busy host ctr can end before it has read a short container's output. containerd's own copy is awaited.
    const std::string log = image_.folder() + "/ctr.log";
    Finished finished = call({"ctr", "run", "--rm", "--log-uri=file://" + log, "--runc-binary", engine.view.shim,
                              "--config", image_.write_config(selector_, nodes_), image_.name()});
    finished.output = trim(read_file_if_present(log, kMiB).value_or(""));
    // The container's errors are there too, unless containerd closed the log first, at the end of its output.
    if (!finished.succeeded && !finished.output.empty()) finished.errors += ": " + finished.output;
    conclude(engine.title() + " through the shim", finished, {"ctr", "tasks", "delete", "--force", image_.name()});
  }

  void try_docker_or_podman(const Installation& engine) {
    const Words client = client_of(engine);
    const std::string image = "localhost/" + image_.name();
    if (doors_of(engine).empty() || !answers(engine, call(joined(client, {"import", image_.archive(), image})))) return;
    try_doors(engine, joined({fmt::format("--user={0}:{0}", kNobody), image}, probe_command(nodes_)));
    if (const Finished removal = call(joined(client, {"rmi", image})); !removal.succeeded) {
      diagnosis_.add(Level::warning, "the trial image is left over: " + complaint_of(removal),
                     fmt::format("run `{} rmi {}`", client.front(), image));
    }
  }

  void try_users_image(const Installation& engine, const std::string& image) {
    if (doors_of(engine).empty()) return;
    const Finished found =
        call(joined(client_of(engine), {"image", "inspect", "--format={{json .Config}}", "--", image}));
    if (!found.succeeded) {
      return diagnosis_.add(Level::warning, fmt::format("{} was not tried: {}", engine.title(), complaint_of(found)),
                            "pull the image into this engine, if it is the one that you use");
    }
    // The hook looks for the image's own ROCm beside the program, so its words go along.
    const Json config = parse_json(found.output, "the image's configuration");
    const Words program = joined(runtime_config::strings_of(member(config, "Entrypoint")),
                                 runtime_config::strings_of(member(config, "Cmd")));
    Words command = joined(joined(image_.visiting_options(), {"--", image}), image_.visiting_command());
    command.push_back("--probe-for=true " + join(program, " "));
    is_users_image_ = true;
    try_doors(engine, joined(joined(command, {"--probe"}), nodes_));
  }

  bool tried_any() const { return tried_any_; }

 private:
  // Docker's context could be another machine.
  Words client_of(const Installation& engine) const {
    if (engine.engine == runtime_config::Engine::podman) return {"podman"};
    return {"docker", "--host=unix://" + host_.run + "/docker.sock"};
  }

  void try_doors(const Installation& engine, const Words& image_and_command) {
    const Words client = client_of(engine);
    const Words run =
        joined(client, {"run", "--rm", "--pull=never", "--network=none", "--cap-drop=all", "--name=" + image_.name()});
    for (const auto& [door, options] : doors_of(engine)) {
      conclude(fmt::format("{} through {}", engine.title(), door),
               call(joined(joined(run, options), image_and_command)), joined(client, {"rm", "--force", image_.name()}));
    }
  }

  std::string_view user() const { return is_users_image_ ? "the image's user" : "nobody"; }

  std::map<std::string, Words> doors_of(const Installation& engine) const {
    // Docker has --annotation from 24.0 on, and Podman 4.3 splits it at commas.
    const bool by_variable = engine.engine == runtime_config::Engine::docker
                                 ? engine.version < Version{24}
                                 : engine.version < Version{5} && contains(selector_, ",");
    const std::string request = (by_variable ? "--env=AMD_VISIBLE_DEVICES=" : "--annotation=rocport.gpus=") + selector_;
    const bool rootless = engine.engine == runtime_config::Engine::podman && geteuid() != 0;
    std::map<std::string, Words> doors;
    if (engine.uses_cdi() && cdi::has_installed_spec()) {
      doors["CDI"] = rootless ? joined(cdi_options_, {"--group-add=keep-groups"}) : cdi_options_;
    }
    if (rootless) return doors;
    // A daemon that has yet to read its new default runtime gives no GPU and no error.
    if (engine.engine == runtime_config::Engine::docker && host_.gpus_flag_should_work) {
      doors["--gpus"] = {selector_ == "all" ? "--gpus=all" : fmt::format("--gpus=\"device={}\"", selector_)};
    }
    if (!engine.view.shim.empty()) {
      doors["the shim"] = {fmt::format("--runtime={}", runtime_config::kRuntimeName), request};
    }
    if (engine.runs_hook() && !engine.view.is_default()) doors["the hook"] = {request};
    return doors;
  }

  bool answers(const Installation& engine, const Finished& finished) {
    if (!finished.succeeded) {
      diagnosis_.add(Level::warning, fmt::format("{} was not tried: {}", engine.title(), complaint_of(finished)),
                     "start it, and run `rocport doctor --run` as root");
    }
    return finished.succeeded;
  }

  void conclude(const std::string& route, const Finished& finished, const Words& clean_up) {
    tried_any_ = true;
    const std::vector<std::string_view> lines = split(finished.output, '\n');
    if (!finished.succeeded || lines.size() < nodes_.size() + 2 ||
        (!is_users_image_ && parse_number(lines[0]) != kNobody)) {
      call(clean_up);
      diagnosis_.add(Level::problem,
                     fmt::format("{}: the container did not run as {}: {}", route, user(), complaint_of(finished)),
                     "restart the engine if it was configured since its start; otherwise see the findings above");
      return;
    }
    std::map<int, Words> nodes_by_errno;
    for (std::size_t at = 0; at < nodes_.size(); ++at) {
      nodes_by_errno[parse_number<int>(lines[at + 2]).value_or(EIO)].push_back(nodes_[at]);
    }
    for (const auto& [code, nodes] : nodes_by_errno) judge(route, code, first_few(nodes));
    // What else a container got is no comfort without its GPU.
    if (nodes_by_errno.contains(ENOENT) && !is_users_image_) return;
    if (is_users_image_) {
      show_report(route, std::span(lines).subspan(nodes_.size() + 2));
    } else if (lines[1] == "1") {
      diagnosis_.ok(route + ": got the host's ROCm at /opt/rocm");
    } else if (host_.has_rocm) {
      diagnosis_.add(Level::warning, route + ": did not get the host's ROCm",
                     "run `rocport doctor --run --image IMAGE` to be told why");
    }
  }

  void show_report(const std::string& route, std::span<const std::string_view> lines) {
    if (lines.empty()) {
      diagnosis_.add(Level::warning, route + ": the container has no report, so the hook did not run",
                     "see the findings on this engine and on cdi");
    }
    for (const std::string_view line : lines) {
      if (line.empty()) continue;
      const std::string message = fmt::format("{}: {}", route, line);
      if (line.starts_with("Note:") || line.starts_with("ROCm: none")) {
        diagnosis_.add(Level::note, message, fmt::format("the container can read this in {}", kReportPath));
      } else {
        diagnosis_.ok(message);
      }
    }
  }

  // The kernel checks the owner, then the device cgroup, and only then looks for a driver.
  void judge(const std::string& route, int code, const std::string& nodes) {
    const auto add = [&](Level level, std::string_view meaning, const char* remedy) {
      diagnosis_.add(level, fmt::format("{}: opening {} as {} gave {}", route, nodes, user(), meaning), remedy);
    };
    switch (code) {
      case 0:
        return diagnosis_.ok(fmt::format("{}: opened {} as {}", route, nodes, user()));
      case ENXIO:
        return add(Level::warning, "ENXIO: the owner and the device cgroup both let it through, and no driver answered",
                   "the container is set up rightly; look for amdgpu in the kernel log");
      case EACCES:
        return add(Level::problem, "EACCES: the owner, the mode or a security module refuses",
                   "see the findings on cdi, rootless and selinux");
      case EPERM:
        return add(Level::problem, "EPERM: the device cgroup refuses", "see the findings on nodes and access");
      case ENOENT:
        return add(Level::problem, "ENOENT: the container did not get the node",
                   "see the findings on this engine, on cdi and on accept_variables in the settings");
      case EINVAL:
        return add(Level::problem, "EINVAL: the driver refuses, as it does once it has locked /dev/kfd",
                   "see the findings on the driver");
      default:
        return add(Level::problem, quote(std::generic_category().message(code)), "look for amdgpu in the kernel log");
    }
  }

  const HostReport& host_;
  Diagnosis& diagnosis_;
  TrialImage image_;
  Words nodes_ = {std::string(kKfdPath)};
  Words cdi_options_;
  std::string selector_;
  bool is_users_image_ = false;
  bool tried_any_ = false;
};

}  // namespace

void run_trials(const HostReport& host, const std::string& users_image, Diagnosis& diagnosis) {
  const std::vector<Gpu> gpus = gpus_to_try(host);
  if (gpus.empty()) {
    return diagnosis.add(Level::problem, "there is no GPU to try, or other containers hold them all exclusively",
                         "see the findings on the driver, and `rocport list`");
  }
  if (host.in_pod()) {
    return diagnosis.add(Level::note, "no container can be started from inside this one",
                         "run `helm test`, or `rocport doctor --run` on the host");
  }
  const DeferredSignals until_cleaned_up;
  Trials trials(host, gpus, diagnosis);
  if (!users_image.empty()) {
    for (const Installation& engine : host.engines) {
      if (engine.engine == runtime_config::Engine::docker || engine.engine == runtime_config::Engine::podman) {
        trials.try_users_image(engine, users_image);
      }
    }
    if (trials.tried_any()) return;
    return diagnosis.add(Level::problem, fmt::format("no engine could try the image {}", quote(users_image)),
                         "pull it into a Docker or Podman that is set up for rocport");
  }
  const bool is_root = geteuid() == 0;
  if (is_root) trials.try_shim_alone();
  for (const Installation& engine : host.engines) {
    if (engine.engine == runtime_config::Engine::docker || engine.engine == runtime_config::Engine::podman) {
      trials.try_docker_or_podman(engine);
    } else if (!engine.view.cri_disabled) {
      if (is_root && engine.engine == runtime_config::Engine::containerd && engine.is_standard(host.paths)) {
        trials.try_containerd(engine);
      }
      if (!engine.for_pods) continue;
      diagnosis.add(Level::note, engine.title() + ": only a pod can try its settings for Kubernetes",
                    "run a pod that asks for amd.com/gpu");
    }
  }
  if (!trials.tried_any()) {
    diagnosis.add(Level::problem, "no container could be tried", "run `rocport doctor --run` as root");
  }
}

}  // namespace rocport::cli
