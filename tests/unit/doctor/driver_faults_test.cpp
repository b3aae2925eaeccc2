#include "cli/doctor/driver_faults.hpp"

#include "cli/doctor/kernel_log.hpp"
#include "tests/unit/testing.hpp"

namespace rocport::cli {
namespace {

using enum DriverFault::Cause;
using Causes = std::vector<DriverFault::Cause>;
using Lines = std::vector<std::string>;

// Nothing stands in the way of `modprobe amdgpu`.
DriverFacts unloaded() {
  return {.kernel = "6.8.0",
          .cards = {{"0000:03:00.0", kAmdVendor, 0x7550, 0x030000, ""}},
          .has_modules = true,
          .module_file = "kernel/amdgpu.ko",
          .aliases = {"pci:v00001002d*sv*sd*bc03sc00i00*"},
          .firmware = {"navi10_sos.bin"},
          .log = Lines{"Linux version 6.8.0"}};
}

DriverFacts probed(const Lines& lines) {
  DriverFacts facts = unloaded();
  facts.loaded = facts.has_topology = facts.has_kfd_node = true;
  for (const std::string& line : lines) facts.log->push_back("amdgpu 0000:03:00.0: " + line);
  return facts;
}

Causes causes(const DriverFacts& facts) {
  Causes found;
  for (const DriverFault& fault : explain_driver(facts)) found.push_back(fault.cause);
  return found;
}

Causes causes_with(std::vector<ModuleRule> rules, DriverFacts facts = unloaded()) {
  facts.rules = std::move(rules);
  return causes(facts);
}

const std::string kNoFirmware = "Direct firmware load for amdgpu/gc_12_0_1_pfp.bin failed with error -2";

std::string failure(int error) {
  return fmt::format("probe with driver amdgpu failed with error {}", error);
}

}  // namespace

TEST_CASE("each way to keep amdgpu out is found, and no look-alike") {
  for (const char* line :
       {"modprobe.blacklist=amdgpu", "ro rd.driver.blacklist=a,amdgpu\n", "module_blacklist=amdgpu,b",
        "module-blacklist=\"amdgpu\"", "nomodeset", "amdgpu.modeset=0"}) {
    CAPTURE(line);
    CHECK(causes_with(rules_of_command_line(line)) == Causes{blacklisted});
  }
  for (const char* line : {"", "modprobe.blacklist=amdgpu2", "modprobe.blacklist=", "ro -- nomodeset",
                           ". a. =", "nouveau.modeset=0", "nomodeset amdgpu.modeset=1"}) {
    CAPTURE(line);
    CHECK(causes_with(rules_of_command_line(line)) == Causes{not_loaded});
  }
  for (const char* text : {" blacklist\tamdgpu\r\n", "blacklist \\\n amdgpu", "install amdgpu /bin/true",
                           "options amdgpu dc=0 modeset=0"}) {
    CAPTURE(text);
    CHECK(causes_with(rules_of_file("f", text)) == Causes{blacklisted});
  }
  for (const char* text : {"#blacklist amdgpu", "blacklist", "\\", "blacklist radeon", "options amdgpu",
                           "install amdgpu /sbin/modprobe -i amdgpu"}) {
    CAPTURE(text);
    CHECK(causes_with(rules_of_file("f", text)) == Causes{not_loaded});
  }
  CHECK(rules_of_file("f", "options a \\\n b=1\nblacklist amdgpu").back().place == "f, line 3,");
}

TEST_CASE("a blacklist is not to blame once the module is loaded, but nomodeset is") {
  CHECK(causes_with(rules_of_file("f", "blacklist amdgpu"), probed({kNoFirmware})) == Causes{firmware});
  CHECK(causes_with(rules_of_command_line("nomodeset"), probed({failure(-22)})) == Causes{blacklisted});
}

TEST_CASE("all proven causes are told at once, so that one reboot will do") {
  DriverFacts facts = unloaded();
  facts.module_file.clear();
  CHECK(causes_with(rules_of_file("f", "blacklist amdgpu"), facts) == Causes{blacklisted, not_built});
  facts.built_in = true;
  CHECK(causes(facts) == Causes{not_loaded});
  facts.has_modules = false;
  CHECK(explain_driver(facts).at(0).remedy.starts_with("reboot if the kernel was upgraded"));
}

TEST_CASE("Secure Boot is blamed for certain only with an added module and a refusal in the log") {
  DriverFacts facts = unloaded();
  facts.secure_boot = facts.demands_signatures = true;
  CHECK(causes(facts) == Causes{not_loaded});
  facts.log->emplace_back("Lockdown: modprobe: unsigned module loading is restricted; see man kernel_lockdown.7");
  CHECK(explain_driver(facts).at(0).message.starts_with("Secure Boot may have refused"));
  facts.module_file = "extra/amdgpu.ko.xz";
  CHECK(explain_driver(facts).at(0).message.starts_with("Secure Boot refuses"));
  facts.log.reset();
  CHECK(explain_driver(facts).at(0).message.starts_with("Secure Boot may have refused"));
  facts.loaded = true;
  CHECK(causes(facts) == Causes{not_started});
}

TEST_CASE("only the last attempt at the card itself counts") {
  CHECK(causes(probed({kNoFirmware, failure(-19)})) == Causes{firmware});
  CHECK(causes(probed({"firmware: failed to load amdgpu/a.bin (-2)", failure(-2)})) == Causes{firmware});
  CHECK(causes(probed({kNoFirmware, failure(-110)})) == Causes{not_started});
  CHECK(causes(probed({kNoFirmware, failure(-19), "enabling device", failure(-5)})) == Causes{not_started});
  DriverFacts facts = probed({});
  facts.log->push_back("amdgpu 0000:04:00.0: " + kNoFirmware);
  CHECK(causes(facts) == Causes{not_started});
  facts.firmware.clear();
  CHECK(causes(facts) == Causes{firmware});
}

TEST_CASE("a bare EINVAL means too new only for a card that the driver does not list by its id") {
  DriverFacts facts = probed({failure(-22)});
  CHECK(causes(facts) == Causes{too_new});
  facts.aliases.emplace_back("pci:v00001002d00007550sv*sd*bc*sc*i*");
  CHECK(causes(facts) == Causes{not_started});
  CHECK(causes(probed({"hw_init of IP block <psp> failed -22", failure(-22)})) == Causes{not_started});
}

TEST_CASE("a card that has a driver is explained only by that driver") {
  DriverFacts facts = probed({kNoFirmware});
  facts.cards[0].driver = "radeon";
  CHECK(causes(facts).empty());
  facts.cards[0].driver = "vfio-pci";
  CHECK(causes_with(rules_of_command_line("nomodeset"), facts) == Causes{passed_through});
  facts.cards[0].driver = "amdgpu";
  CHECK(causes(facts).empty());
  facts.log->emplace_back("kfd kfd: amdgpu: GC IP 0c0001  not supported in kfd");
  CHECK(causes(facts) == Causes{too_new});
  facts.log.reset();
  facts.has_topology = false;
  CHECK(causes(facts) == Causes{no_kfd});
}

TEST_CASE("the kernel log is read as records or as plain lines") {
  const Scratch scratch;
  CHECK(read_kernel_log(scratch.write("log", "6,1,20,-;a; b\n DEVICE=+pci\n[ 1.5] c; d\n")) ==
        Lines{"a; b", "[ 1.5] c; d"});
  CHECK(!read_kernel_log(scratch.path("absent")));
}

}  // namespace rocport::cli
