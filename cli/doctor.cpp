#include "cli/commands.hpp"
#include "cli/doctor/checks.hpp"
#include "cli/doctor/trial_image.hpp"
#include "cli/doctor/trials.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/output.hpp"

namespace rocport::cli {
namespace {

struct DoctorOptions {
  bool json = false;
  bool run = false;
  std::string image;
  std::vector<std::string> probe;
  std::string probe_for;
};

void diagnose(const DoctorOptions& options) {
  if (!options.probe.empty()) {
    print(probe_nodes(options.probe, !options.probe_for.empty()));
    return;
  }
  if (!options.image.empty() && !options.run) throw UsageError("--image says what --run is to try; give both");
  HostReport host{.hook = sibling_program(kHookProgram), .shim = sibling_program("rocport-runtime")};
  Diagnosis diagnosis;
  examine(host, diagnosis);
  if (options.run) diagnosis.check("run", [&] { run_trials(host, options.image, diagnosis); });
  print(options.json ? diagnosis.json() : diagnosis.text());
  if (!diagnosis.healthy()) throw CLI::RuntimeError();
}

}  // namespace

void define_doctor(CLI::App& command) {
  static DoctorOptions options;
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--run", options.run, "Also start a container as nobody through each door, and try its GPUs");
  command.add_option("--image", options.image, "With --run, try this image instead, and print its report");
  // What those containers run, and the program that they stand in for.
  command.add_option("--probe", options.probe)->group("");
  command.add_option("--probe-for", options.probe_for)->group("");
  command.callback([] { diagnose(options); });
}

}  // namespace rocport::cli
