#include "cli/commands.hpp"
#include "core/start/runtime_log.hpp"

namespace rocport::cli {
namespace {

// nerdctl looks `--runtime rocport` up on the PATH, and finds this program. Engines show what the runtime's log says.
bool refuse_runtime_call(const RuntimeCall& call) {
  if (!call.creates && !call.restores && call.log_file.empty()) return false;
  constexpr std::string_view message = "this program is no container runtime; give the engine rocport-runtime instead";
  log_line(message);
  RuntimeLog(call, O_CREAT).write("error", message);
  return true;
}

}  // namespace
}  // namespace rocport::cli

int main(int argc, char** argv) {
  using namespace rocport::cli;
  if (argc > 1 && refuse_runtime_call(rocport::parse_runtime_call({argv + 1, argv + argc}))) return 2;
  return rocport::run_program({"rocport", "Gives containers AMD GPUs."}, argc, argv, [](CLI::App& app) {
    app.require_subcommand(0, 1);
    define_cdi(*app.add_subcommand("cdi", "Write and check the CDI spec that engines read"));
    define_configure(*app.add_subcommand("configure", "Set up a container engine for rocport, or undo that"));
    define_doctor(*app.add_subcommand("doctor", "Check the host, and say how to mend what is wrong"));
    define_health(*app.add_subcommand("health", "Show each card's faults and counts of errors, or accept old counts"));
    define_ledger(*app.add_subcommand("ledger", "Copy or prune the ledger while the agent runs"));
    define_list(*app.add_subcommand("list", "Show the GPUs, their health and use, who holds them, and the ROCm trees"));
    define_top(*app.add_subcommand("top", "Watch each GPU, and the containers and pods on it"));
    define_partition(*app.add_subcommand("partition", "Show the cards' partition modes, or set a compute mode"));
    define_usage(*app.add_subcommand("usage", "Report GPU-hours and their cost from the ledger"));
    define_vfio(*app.add_subcommand("vfio", "Hand GPUs to virtual machines and take them back"));
  });
}
