#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::inline core {

struct Program {
  std::string name;
  std::string description;
  // Also take "-pulse=2" for "--pulse=2", as the Go programs that ours replace do.
  bool single_dash_flags = false;
  // It has subcommands, and also does something without one.
  bool runs_alone = false;
};

// All of a main(): exit status 0 done, 1 failed, 2 wrong usage. `define` adds the options, and the callback that does
// the work. One that has already said why it failed throws CLI::RuntimeError, which may name another status.
inline int run_program(const Program& program, int argc, char** argv, const std::function<void(CLI::App&)>& define) {
  // CLI11 wants them last first.
  std::vector<std::string> arguments;
  for (int at = argc - 1; at > 0; --at) {
    std::string& argument = arguments.emplace_back(argv[at]);
    const bool single_dash = argument.size() > 1 && argument[0] == '-' && std::isalpha(argument[1] & 0x7f) != 0;
    if (program.single_dash_flags && single_dash && argument != "-h") argument.insert(0, "-");
  }
  std::optional<CLI::App> root;
  try {
    CLI::App& app = root.emplace(program.description, program.name);
    app.set_version_flag("--version", program.name + " " ROCPORT_VERSION);
    define(app);
    app.parse(arguments);
    const CLI::App* chosen = &app;
    while (!chosen->get_subcommands().empty()) chosen = chosen->get_subcommands().front();
    if (program.runs_alone || chosen->get_subcommands(nullptr).empty()) return 0;
    std::cerr << app.help();
    return 2;
  } catch (const CLI::RuntimeError& failure) {
    return failure.get_exit_code();
  } catch (const CLI::ParseError& error) {
    return root->exit(error) == 0 ? 0 : 2;
  } catch (const std::exception& error) {
    log_line(error.what());
    return dynamic_cast<const UsageError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace rocport::core
