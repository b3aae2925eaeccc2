#include "burn/budget.hpp"
#include "burn/run.hpp"
#include "core/sys/command_line.hpp"
#include "core/sys/text.hpp"

namespace rocport::burn {
namespace {

// CLI11 by itself would take "010" for eight, and an empty word for zero.
CLI::Option* add_count(CLI::App& command, const std::string& flag, const std::string& help, unsigned least,
                       const std::function<void(unsigned)>& store) {
  const auto parse = [=](const std::string& text) {
    constexpr unsigned most = 10'000'000;
    const unsigned count = parse_number<unsigned>(text).value_or(0);
    if (count < least || count > most) {
      throw UsageError(fmt::format("{} takes a whole number from {} to {}, not {}", flag, least, most, quote(text)));
    }
    store(count);
  };
  return command.add_option_function<std::string>(flag, parse, help);
}

void define_burn(CLI::App& command) {
  static Options options;
  static bool as_json = false;
  add_count(command, "--seconds", "How long to keep up the load; 60 by default", 1, [](unsigned count) {
    options.seconds = count;
  })->type_name("N");
  command.add_flag("--json", as_json, "Print the result as JSON");
  add_count(command, "--memory", "How much memory to test on each device; by default, what it can spare", kLeastMib,
            [](unsigned count) { options.memory_mib = count; })
      ->type_name("MIB");
  add_count(command, "--timeout", "A step that takes this long has hung; 60 by default", 1, [](unsigned count) {
    options.timeout = count;
  })->type_name("SECONDS");
  command.add_flag("--cpu", options.with_processors, "Also load the processors that OpenCL shows");
  command.callback([] {
    const Report report = run_burn(options);
    print(as_json ? report_json(report) : report_text(report));
    if (!report.passed()) throw CLI::RuntimeError(1);
  });
}

}  // namespace
}  // namespace rocport::burn

int main(int argc, char** argv) {
  return rocport::run_program({"rocport-burn", "Loads every GPU that it is granted, and checks the results"}, argc,
                              argv, rocport::burn::define_burn);
}
