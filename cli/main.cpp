#include <map>

#include "cli/commands.hpp"

namespace rocport::cli {
namespace {

struct Definition {
  const char* help;
  void (*define)(Command&);
};

std::map<std::string, Definition>& definitions() {
  static std::map<std::string, Definition> by_name;
  return by_name;
}

void define_commands(Command& root) {
  for (const auto& [name, definition] : definitions()) {
    Command command = root.subcommand(name, definition.help);
    definition.define(command);
  }
}

}  // namespace

CommandRegistration::CommandRegistration(const char* name, const char* help, void (*define)(Command&)) {
  definitions().emplace(name, Definition{help, define});
}

}  // namespace rocport::cli

int main(int argc, char** argv) {
  return rocport::run_program({"rocport", "Gives containers AMD GPUs."}, argc, argv, rocport::cli::define_commands);
}
