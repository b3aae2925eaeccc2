#pragma once

#include <string>
#include <string_view>
#include <vector>

// CDI specs as engines find them, whoever wrote them.
namespace rocport::cdi {

struct CdiDevice {
  std::string name;
  std::vector<std::string> nodes;
};

struct SpecFile {
  std::string path;
  // Why it cannot be read. The other fields are then empty.
  std::string error;
  std::string kind;
  std::vector<CdiDevice> devices;
  // Every node, hook and mount source that must exist on the host; sorted.
  std::vector<std::string> host_paths;
  bool calls_our_hook = false;
  // Equal for two specs that differ only in layout, key order or syntax.
  std::string content;

  const CdiDevice* find(std::string_view name) const;
};

// The folders that engines read, lowest rank first.
std::vector<std::string> standard_cdi_folders();

// JSON or YAML: engines take either, whatever the file is called.
SpecFile parse_spec_file(const std::string& text, const std::string& path);
SpecFile read_spec_file(const std::string& path);

// The files of these folders that engines load and that are of our kind, or mention it and cannot be parsed.
std::vector<SpecFile> read_spec_files(const std::vector<std::string>& folders);

// The files that define a name in the highest-ranking folder that has it. Engines resolve it only if there is one.
std::vector<const SpecFile*> definers_of(std::string_view name, const std::vector<SpecFile>& files);

// Where rocport's spec is: the default path if that exists, else the highest-ranking spec that calls our hook. With
// neither, it is the default path.
std::string installed_cdi_spec();
bool has_installed_spec();

}  // namespace rocport::cdi
