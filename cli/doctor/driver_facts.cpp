#include "cli/doctor/driver_facts.hpp"

#include <algorithm>
#include <set>

#include "cli/doctor/kernel_log.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// A file that cannot be read says nothing, and the other facts may still tell the cause.
std::string text_or_nothing(const std::string& path) {
  try {
    return read_file(path, 64 * kMiB);
  } catch (const Error&) {
    return "";
  }
}

std::vector<std::string> names_or_nothing(const std::string& folder) {
  try {
    return list_directory(folder);
  } catch (const Error&) {
    return {};
  }
}

std::vector<std::string> words_of(std::string text) {
  std::ranges::replace_if(
      text, [](char each) { return each == '\t' || each == '\n' || each == '\r'; }, ' ');
  std::erase(text, '"');
  std::vector<std::string> words;
  for (const std::string_view word : split(text, ' ')) {
    if (!word.empty()) words.emplace_back(word);
  }
  return words;
}

std::string module_name(std::string_view text) {
  std::string name(text);
  std::ranges::replace(name, '-', '_');
  return name;
}

std::vector<ModuleRule> read_modprobe_rules(const std::string& root) {
  std::vector<ModuleRule> rules;
  std::set<std::string> seen;
  // A file hides those of its name in later folders.
  for (const char* base : {"/etc", "/run", "/usr/local/lib", "/usr/lib", "/lib"}) {
    for (const std::string& name : names_or_nothing(root + base + "/modprobe.d")) {
      if (!name.ends_with(".conf") || !seen.insert(name).second) continue;
      const std::string path = fmt::format("{}/modprobe.d/{}", base, name);
      std::ranges::move(rules_of_file(path, text_or_nothing(root + path)), std::back_inserter(rules));
    }
  }
  return rules;
}

std::string amdgpu_in_index(const std::string& path) {
  const std::string index = text_or_nothing(path);
  for (std::string_view line : split(index, '\n')) {
    const std::string_view file = take_field(line, ':');
    if (file.substr(file.rfind('/') + 1).starts_with("amdgpu.ko")) return std::string(file);
  }
  return "";
}

void read_module_folder(DriverFacts& facts, const std::string& folder) {
  facts.has_modules = status_of(folder).has_value();
  facts.built_in = !amdgpu_in_index(folder + "/modules.builtin").empty();
  facts.module_file = amdgpu_in_index(folder + "/modules.dep");
  const std::string aliases = text_or_nothing(folder + "/modules.alias");
  for (std::string_view line : split(aliases, '\n')) {
    if (take_field(line, ' ') == "alias" && line.ends_with(" amdgpu")) {
      facts.aliases.emplace_back(take_field(line, ' '));
    }
  }
}

void read_signature_policy(DriverFacts& facts, const std::string& sys) {
  // Four bytes of attributes, and then the value.
  const std::string variable =
      text_or_nothing(sys + "/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c");
  facts.secure_boot = variable.size() == 5 && variable.back() == 1;
  const std::string lockdown = read_attribute(sys + "/kernel/security/lockdown").value_or("");
  facts.demands_signatures = contains(lockdown, "[integrity]") || contains(lockdown, "[confidentiality]") ||
                             read_attribute(sys + "/module/module/parameters/sig_enforce") == "Y";
}

}  // namespace

std::vector<ModuleRule> rules_of_file(const std::string& path, std::string_view text) {
  std::vector<ModuleRule> rules;
  for (unsigned number = 1; !text.empty(); ++number) {
    ModuleRule rule{fmt::format("{}, line {},", path, number), std::string(trim(take_field(text, '\n')))};
    for (; rule.text.ends_with('\\'); ++number) {
      rule.text.pop_back();
      rule.text += take_field(text, '\n');
    }
    rule.words = words_of(rule.text);
    if (rule.words.size() < 2 || rule.text.starts_with('#')) continue;
    rule.words[1] = module_name(rule.words[1]);
    rules.push_back(std::move(rule));
  }
  return rules;
}

std::vector<ModuleRule> rules_of_command_line(std::string_view text) {
  std::vector<ModuleRule> rules;
  for (const std::string& word : words_of(std::string(text))) {
    // The rest is for init.
    if (word == "--") break;
    const auto add = [&](std::vector<std::string> words) {
      rules.push_back({"the kernel's command line", word, true, std::move(words)});
    };
    std::string_view value = word;
    const std::string key = module_name(take_field(value, '='));
    if (key == "modprobe.blacklist" || key == "rd.driver.blacklist" || key == "module_blacklist") {
      for (const std::string_view name : split(value, ',')) add({"blacklist", module_name(name)});
    } else if (key == "nomodeset") {
      add({"nomodeset", "amdgpu"});
    } else if (const std::size_t dot = key.find('.'); dot != std::string::npos) {
      add({"options", key.substr(0, dot), word.substr(dot + 1)});
    }
  }
  return rules;
}

DriverFacts read_driver_facts(const HostPaths& paths, const std::string& root) {
  DriverFacts facts{.kernel = read_attribute(paths.proc + "/sys/kernel/osrelease").value_or("")};
  facts.is_ubuntu = contains(text_or_nothing(root + paths.etc + "/os-release"), "ubuntu");
  facts.has_topology = status_of(paths.kfd() + "/topology/nodes").has_value();
  facts.has_kfd_node = status_of(paths.kfd_node()).has_value();
  facts.loaded = facts.has_topology || status_of(paths.sys + "/module/amdgpu");
  facts.rules = read_modprobe_rules(root);
  std::ranges::move(rules_of_command_line(text_or_nothing(paths.proc + "/cmdline")), std::back_inserter(facts.rules));
  read_module_folder(facts, root + "/lib/modules/" + facts.kernel);
  facts.has_dkms_source = status_of(root + paths.var_lib + "/dkms/amdgpu").has_value();
  read_signature_policy(facts, paths.sys);
  for (const std::string& folder :
       {"updates/" + facts.kernel, std::string("updates"), facts.kernel, std::string(".")}) {
    std::ranges::move(names_or_nothing(fmt::format("{}/lib/firmware/{}/amdgpu", root, folder)),
                      std::back_inserter(facts.firmware));
  }
  facts.log = read_kernel_log(paths.dev + "/kmsg");
  return facts;
}

}  // namespace rocport::cli
