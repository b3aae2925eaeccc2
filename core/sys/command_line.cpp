#include "core/sys/command_line.hpp"

#include <CLI/CLI.hpp>

#include "core/sys/error.hpp"
#include "core/sys/output.hpp"

namespace rocport::inline core {
namespace {

CLI::Option* hidden_without_help(CLI::Option* option) {
  return option->get_description().empty() ? option->group("") : option;
}

// CLI11 wants them last first.
std::vector<std::string> reversed_arguments(const Program& program, int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int at = argc - 1; at > 0; --at) {
    std::string& argument = arguments.emplace_back(argv[at]);
    const bool single_dash = argument.size() > 1 && argument[0] == '-' && std::isalpha(argument[1] & 0x7f) != 0;
    if (program.single_dash_flags && single_dash && argument != "-h") argument.insert(0, "-");
  }
  return arguments;
}

}  // namespace

Command Command::subcommand(const std::string& name, const std::string& help) {
  app_.require_subcommand(0, 1);
  return {*app_.add_subcommand(name, help), shared_};
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  hidden_without_help(app_.add_flag(names, value, help));
}

void Command::option(const std::string& names, std::string& value, const std::string& help) {
  hidden_without_help(app_.add_option(names, value, help))->capture_default_str();
}

void Command::option(const std::string& names, std::vector<std::string>& values, const std::string& help) {
  hidden_without_help(app_.add_option(names, values, help));
}

void Command::option(const std::string& names, std::int64_t& value, std::int64_t lowest, std::int64_t highest,
                     const std::string& help) {
  hidden_without_help(app_.add_option(names, value, help))->capture_default_str()->check(CLI::Range(lowest, highest));
}

void Command::choice(const std::string& names, std::string& value, const std::vector<std::string>& allowed,
                     const std::string& help) {
  hidden_without_help(app_.add_option(names, value, help))->capture_default_str()->check(CLI::IsMember(allowed));
}

void Command::require(const std::string& name) {
  app_.get_option(name)->required();
}

void Command::action(std::function<int()> run) {
  // A subcommand's callback runs before its parent's.
  app_.callback([&shared = shared_, run = std::move(run)] {
    if (!shared.chosen) shared.chosen = run;
  });
}

int run_program(const Program& program, int argc, char** argv, const std::function<void(Command&)>& define) {
  try {
    CLI::App app(program.description, program.name);
    app.set_version_flag("--version", program.name + " " ROCPORT_VERSION);
    Command::Shared shared;
    Command root(app, shared);
    define(root);
    try {
      app.parse(reversed_arguments(program, argc, argv));
    } catch (const CLI::ParseError& error) {
      return app.exit(error) == 0 ? 0 : 2;
    }
    if (shared.chosen) return shared.chosen();
    std::cerr << app.help();
    return 2;
  } catch (const UsageError& error) {
    log_line(error.what());
    return 2;
  } catch (const std::exception& error) {
    log_line(error.what());
    return 1;
  }
}

}  // namespace rocport::core
