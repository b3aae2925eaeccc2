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

int diagnose(const DoctorOptions& options) {
  if (!options.probe.empty()) {
    print(probe_nodes(options.probe, !options.probe_for.empty()));
    return 0;
  }
  if (!options.image.empty() && !options.run) throw UsageError("--image says what --run is to try; give both");
  HostReport host{.hook = sibling_program(kHookProgram), .shim = sibling_program("rocport-runtime")};
  Diagnosis diagnosis;
  examine(host, diagnosis);
  if (options.run) diagnosis.check("run", [&] { run_trials(host, options.image, diagnosis); });
  print(options.json ? diagnosis.json() : diagnosis.text());
  return diagnosis.healthy() ? 0 : 1;
}

void define_doctor(Command& command) {
  auto& options = command.make_options<DoctorOptions>();
  command.flag("--json", options.json, "Print JSON");
  command.flag("--run", options.run, "Also start a container as nobody through each door, and try its GPUs");
  command.option("--image", options.image, "With --run, try this image instead, and print its report");
  // What those containers run, and the program that they stand in for.
  command.option("--probe", options.probe, "");
  command.option("--probe-for", options.probe_for, "");
  command.action([&options] { return diagnose(options); });
}

const CommandRegistration kDoctor("doctor", "Check the host, and say how to mend what is wrong", define_doctor);

}  // namespace
}  // namespace rocport::cli
