#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace rocport::inline core {

// A thin face over CLI11, which takes longer to compile than any command that uses it.
// `names` is as "-o,--output"; a name with no dash is a positional argument. An empty `help` hides an option.
class Command {
 public:
  struct Shared {
    std::vector<std::shared_ptr<void>> options;
    std::function<int()> chosen;
  };

  Command(CLI::App& app, Shared& shared) : app_(app), shared_(shared) {}

  // A place for the command's options that lives as long as the program runs.
  template <typename Options>
  Options& make_options() {
    return *static_cast<Options*>(shared_.options.emplace_back(std::make_shared<Options>()).get());
  }

  Command subcommand(const std::string& name, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  void option(const std::string& names, std::string& value, const std::string& help);
  void option(const std::string& names, std::vector<std::string>& values, const std::string& help);
  void option(const std::string& names, std::int64_t& value, std::int64_t lowest, std::int64_t highest,
              const std::string& help);
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& allowed,
              const std::string& help);
  void require(const std::string& name);

  // What runs, after the whole line has been parsed, if this command was chosen. It returns the exit status.
  void action(std::function<int()> run);

 private:
  CLI::App& app_;
  Shared& shared_;
};

struct Program {
  std::string name;
  std::string description;
  // Also take "-pulse=2" for "--pulse=2", as the Go programs that ours replace do.
  bool single_dash_flags = false;
};

// All of a main(): exit status 0 done, 1 failed, 2 wrong usage. Adds --help and --version.
int run_program(const Program& program, int argc, char** argv, const std::function<void(Command&)>& define);

}  // namespace rocport::core
