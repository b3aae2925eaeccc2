#include "cdi/spec.hpp"
#include "cdi/spec_file.hpp"
#include "cdi/validate.hpp"
#include "cli/commands.hpp"
#include "core/sys/error.hpp"
#include "core/sys/output.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct CdiOptions {
  std::string output{cdi::kDefaultCdiSpec};
  bool if_present = false;
  std::string file;
};

void generate_spec(const CdiOptions& options) {
  if (options.output.empty()) throw UsageError("--output needs a file, or - for standard output");
  const cdi::WantedSpec wanted =
      cdi::wanted_cdi_spec(HostPaths(), options.output == "-" ? std::string(cdi::kDefaultCdiSpec) : options.output);
  if (!wanted.text && !options.if_present) fail("there is no GPU to put in a CDI spec: {}", wanted.why_none);
  print(options.output == "-" ? wanted.text.value_or("") : cdi::apply_cdi_spec(options.output, wanted) + "\n");
}

std::vector<std::string> name_row(const cdi::CdiDevice& device, const std::vector<cdi::SpecFile>& files) {
  const std::vector<const cdi::SpecFile*> definers = cdi::definers_of(device.name, files);
  const std::string name = cdi::qualified_cdi_name(device.name);
  if (definers.empty()) return {name, "none: run `rocport cdi generate`", first_few(device.nodes)};
  if (definers.size() > 1) return {name, "several: run `rocport cdi validate`"};
  return {name, definers[0]->path, first_few(definers[0]->find(device.name)->nodes)};
}

void list_names() {
  const cdi::WantedSpec wanted = cdi::wanted_cdi_spec(HostPaths(), std::string(cdi::kDefaultCdiSpec));
  const std::vector<cdi::SpecFile> files = cdi::read_spec_files(cdi::standard_cdi_folders());
  cdi::SpecFile known = cdi::parse_spec_file(wanted.text.value_or(""), "");
  for (const cdi::SpecFile& file : files) {
    for (const cdi::CdiDevice& device : file.devices) {
      if (known.find(device.name) == nullptr) known.devices.push_back(device);
    }
  }
  std::vector<std::vector<std::string>> rows = {{"NAME", "SPEC", "NODES"}};
  for (const cdi::CdiDevice& device : known.devices) rows.push_back(name_row(device, files));
  print(known.devices.empty() ? fmt::format("No CDI name: {}\n", wanted.why_none) : aligned_table(rows));
}

void validate_spec(const CdiOptions& options) {
  const std::string path = options.file.empty() ? cdi::installed_cdi_spec() : options.file;
  const std::vector<cdi::SpecFault> faults = cdi::validate_cdi_spec(path, cdi::wanted_cdi_spec(HostPaths(), path));
  for (const cdi::SpecFault& fault : faults) log_event("{}; {}", fault.text, fault.remedy);
  if (faults.empty()) print(fmt::format("{} is up to date, and no other file claims its names\n", printable(path)));
  if (!faults.empty()) throw CLI::RuntimeError();
}

}  // namespace

void define_cdi(CLI::App& command) {
  static CdiOptions options;
  CLI::App& generate = *command.add_subcommand("generate", "Write the CDI spec for this host's GPUs");
  generate.add_option("-o,--output", options.output, "The file to write, or - for standard output")
      ->capture_default_str();
  generate.add_flag("--if-present", options.if_present, "With no GPU, remove the old spec and succeed");
  generate.callback([] { generate_spec(options); });

  command.add_subcommand("remove", "Remove rocport's spec, as before the hook is taken away")->callback([] {
    print(cdi::apply_cdi_spec(std::string(cdi::kDefaultCdiSpec), {.why_none = "it is not wanted"}) + "\n");
  });
  command.add_subcommand("list", "Show each CDI name, and the spec that engines take it from")->callback(list_names);

  CLI::App& validate =
      *command.add_subcommand("validate", "Say what is stale in the spec, and who else claims its names");
  validate.add_option("file,--path", options.file, "The spec to check, instead of the installed one");
  validate.callback([] { validate_spec(options); });
}

}  // namespace rocport::cli
