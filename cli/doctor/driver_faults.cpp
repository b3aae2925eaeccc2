#include "cli/doctor/driver_faults.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>

#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

using Cause = DriverFault::Cause;
using Faults = std::vector<DriverFault>;

constexpr std::string_view kRenewInitramfs = "rebuild the initramfs (`update-initramfs -u` or `dracut -f`) and reboot";

bool has_word(const ModuleRule& rule, std::string_view verb, std::string_view module, std::string_view part = "") {
  const auto has_part = [&](const std::string& word) { return contains(lower_case(word), part); };
  return rule.words[0] == verb && rule.words[1] == module &&
         (part.empty() || std::any_of(rule.words.begin() + 2, rule.words.end(), has_part));
}

std::string how_to_drop(const ModuleRule& rule) {
  return rule.on_command_line ? "take that off the kernel's command line in the boot loader's settings, and reboot"
                              : fmt::format("remove that line, {}", kRenewInitramfs);
}

std::string last_logged(const DriverFacts& facts, std::initializer_list<std::string_view> parts) {
  if (!facts.log) return "";
  const auto found = std::find_if(facts.log->rbegin(), facts.log->rend(), [&](const std::string& line) {
    return std::ranges::all_of(parts, [&](std::string_view part) { return contains(line, part); });
  });
  return found == facts.log->rend() ? "" : *found;
}

std::string_view where_to_look(const DriverFacts& facts) {
  return facts.log ? "look for amdgpu in the kernel log"
                   : "look for amdgpu in the kernel log, which the doctor can read only as root, from /dev/kmsg";
}

// The driver as a whole.

DriverFault blocked_by(const ModuleRule& rule) {
  const bool only_stops_autoload = rule.words[0] == "blacklist" && !rule.text.starts_with("module");
  return {Cause::blacklisted,
          fmt::format("amdgpu is {}: {} has {}",
                      rule.words[0] == "blacklist" ? "blacklisted" : "kept out, as by a blacklist", rule.place,
                      quote(rule.text)),
          how_to_drop(rule) + (only_stops_autoload ? "; `modprobe amdgpu` by hand ignores this entry" : "")};
}

void add_blocks(const DriverFacts& facts, Faults& faults) {
  const bool insists = std::ranges::any_of(
      facts.rules, [](const ModuleRule& rule) { return has_word(rule, "options", "amdgpu", "modeset=1"); });
  for (const ModuleRule& rule : facts.rules) {
    // An `install` command may wrap the real load, and newer drivers load under nomodeset and then refuse each card.
    const bool replaced = has_word(rule, "install", "amdgpu") && !has_word(rule, "install", "amdgpu", "modprobe") &&
                          !has_word(rule, "install", "amdgpu", "insmod");
    if ((!facts.loaded && (replaced || has_word(rule, "blacklist", "amdgpu"))) ||
        (!insists && !facts.others_work && has_word(rule, "nomodeset", "amdgpu"))) {
      faults.push_back(blocked_by(rule));
    }
  }
}

DriverFault not_built(const DriverFacts& facts) {
  std::string remedy =
      facts.has_dkms_source
          ? fmt::format("DKMS has its source: install this kernel's headers and run `dkms autoinstall -k {}`",
                        facts.kernel)
      : facts.is_ubuntu ? "install linux-modules-extra-" + facts.kernel
                        : "install the rest of this kernel's modules (kernel-modules on RHEL), or a kernel that is not "
                          "cut down for clouds";
  if (!facts.has_modules) remedy = "reboot if the kernel was upgraded; otherwise " + remedy;
  return {Cause::not_built,
          fmt::format("amdgpu is not built for this kernel: /lib/modules/{} {}", facts.kernel,
                      facts.has_modules ? "lists no such module" : "does not exist"),
          remedy + ", then run `modprobe amdgpu`"};
}

// The log does not say which module was refused, and a distribution signs those of its own kernel.
bool is_added_module(const DriverFacts& facts) {
  return !facts.module_file.empty() && !facts.module_file.starts_with("kernel/");
}

std::string logged_refusal(const DriverFacts& facts) {
  const std::string line = last_logged(facts, {"oading of ", "module", " is rejected"});
  return line.empty() ? last_logged(facts, {"Lockdown: ", "unsigned module loading"}) : line;
}

DriverFault refused(const DriverFacts& facts, bool surely) {
  const std::string line = logged_refusal(facts);
  const std::string mend =
      "enrol the key that signed the module (`mokutil --import` with DKMS's mok.pub or Ubuntu's MOK.der) and reboot, "
      "or use the kernel's own amdgpu";
  return {
      Cause::signature,
      fmt::format("{} {} amdgpu for its signature: {}",
                  facts.secure_boot ? "Secure Boot" : "the kernel, which checks modules as under Secure Boot,",
                  surely ? "refuses" : "may have refused",
                  line.empty() ? facts.module_file + " did not come with the kernel" : "the log has " + quote(line)),
      surely ? mend : "run `modprobe amdgpu`; if the key is rejected or the operation not permitted, " + mend};
}

// One card.

// What the log has on the driver's last attempt at a card.
struct Probe {
  std::string missing_firmware;
  std::string unknown_block;
  std::string failure;
};

Probe last_probe(const DriverFacts& facts, const PciDevice& card) {
  Probe probe;
  if (!facts.log) return probe;
  for (const std::string& line : *facts.log) {
    if (!contains(line, card.address) || !contains(line, "amdgpu")) continue;
    if (contains(line, "probe ") && contains(line, " failed with error ")) {
      probe.failure = line;
      continue;
    }
    if (!probe.failure.empty()) probe = {};
    if (contains(line, "Failed to add ") && contains(line, " ip block")) probe.unknown_block = line;
    const std::size_t name = line.find("amdgpu/");
    if (name != std::string::npos && contains(lower_case(line), "failed") && contains(line, "firmware")) {
      probe.missing_firmware = line.substr(name, line.find_first_of(" \"", name) - name);
    }
  }
  return probe;
}

// Since Linux 5.16 some patterns take any of AMD's GPUs, and the driver finds out later whether it knows the chip.
bool is_listed(const DriverFacts& facts, const PciDevice& card, bool by_id) {
  const std::string alias =
      fmt::format("pci:v{:08X}d{:08X}sv00000000sd00000000bc{:02X}sc{:02X}i{:02X}", card.vendor, card.device,
                  card.device_class >> 16, card.device_class >> 8 & 0xff, card.device_class & 0xff);
  return std::ranges::any_of(facts.aliases, [&](const std::string& pattern) {
    return (!by_id || !contains(pattern, "d*sv")) && fnmatch(pattern.c_str(), alias.c_str(), 0) == 0;
  });
}

DriverFault too_new(const DriverFacts& facts, const PciDevice& card, std::string_view evidence, bool surely = true) {
  return {Cause::too_new,
          fmt::format("the card (1002:{:04x}) is {}too new for the amdgpu of Linux {}: {}", card.device,
                      surely ? "" : "probably ", facts.kernel, evidence),
          fmt::format("boot a newer kernel{}, or install a recent amdgpu-dkms from AMD",
                      facts.is_ubuntu ? ", such as Ubuntu's HWE kernel" : ""),
          card.address};
}

DriverFault lacks_firmware(const DriverFacts& facts, const PciDevice& card, const std::string& file) {
  // It may be compressed.
  const bool on_disk = !file.empty() && std::ranges::any_of(facts.firmware, [&](const std::string& name) {
    return ("amdgpu/" + name).starts_with(file);
  });
  return {Cause::firmware,
          file.empty() ? "firmware is missing: /lib/firmware/amdgpu holds nothing"
                       : fmt::format("firmware was missing: the driver could not load {}", quote(file)),
          fmt::format("{} {}",
                      on_disk ? "/lib/firmware has that file, so"
                              : "install or upgrade linux-firmware (firmware-amd-graphics on Debian), then",
                      kRenewInitramfs),
          card.address};
}

DriverFault passed_through(const DriverFacts& facts, const PciDevice& card) {
  DriverFault fault{Cause::passed_through, "vfio-pci holds it, so it is passed through to virtual machines",
                    fmt::format("`rocport vfio unbind {}` takes it back", card.address), card.address};
  for (const ModuleRule& rule : facts.rules) {
    if (!has_word(rule, "options", "vfio_pci", fmt::format("1002:{:04x}", card.device))) continue;
    fault.message += fmt::format("; {} has {}", rule.place, quote(rule.text));
    fault.remedy += " until the next boot; for good, " + how_to_drop(rule);
    break;
  }
  return fault;
}

std::optional<DriverFault> proven_fault(const DriverFacts& facts, const PciDevice& card) {
  if (card.driver == "vfio-pci") return passed_through(facts, card);
  if (card.driver == "amdgpu") {
    // KFD names the old chips that it leaves out, and gives only the version of those that came later.
    const std::string line = last_logged(facts, {"GC IP ", "not supported in kfd"});
    if (!line.empty()) return too_new(facts, card, "the log has " + quote(line), false);
  }
  if (!card.driver.empty()) return std::nullopt;
  const Probe probe = last_probe(facts, card);
  if (!probe.unknown_block.empty()) return too_new(facts, card, "the log has " + quote(probe.unknown_block));
  // The driver also asks for files that it can do without, and may then run out of memory or time.
  if (!probe.missing_firmware.empty() && !probe.failure.ends_with(" -12") && !probe.failure.ends_with(" -110")) {
    return lacks_firmware(facts, card, probe.missing_firmware);
  }
  if (!facts.aliases.empty() && !is_listed(facts, card, false)) {
    return too_new(facts, card, "modules.alias does not give it to amdgpu");
  }
  return std::nullopt;
}

// For a card with no driver, although amdgpu is loaded.
DriverFault likeliest_fault(const DriverFacts& facts, const PciDevice& card) {
  const std::string failure = last_probe(facts, card).failure;
  if (const std::string line = last_logged(facts, {"requires experimental hardware support"}); !line.empty()) {
    return too_new(facts, card, "the log has " + quote(line), false);
  }
  // An unknown graphics core is refused with EINVAL and no word, before any block is set up.
  if (failure.ends_with(" -22") && !is_listed(facts, card, true) && last_logged(facts, {"of IP block"}).empty()) {
    return too_new(facts, card, "the log has " + quote(failure), false);
  }
  if (facts.firmware.empty() && !facts.others_work) return lacks_firmware(facts, card, "");
  if (!failure.empty()) {
    return {Cause::not_started, "amdgpu could not start it: the log has " + quote(failure),
            failure.ends_with(" -12") ? "turn on Above 4G Decoding in the machine's firmware, or boot with pci=realloc"
                                      : "read the lines before that one; a power cycle frees a card that hangs",
            card.address};
  }
  return {
      Cause::not_started, "amdgpu is loaded, but is not bound to it",
      fmt::format("if it was unbound, run `rocport vfio unbind {}`; otherwise {}", card.address, where_to_look(facts)),
      card.address};
}

DriverFault why_not_loaded(const DriverFacts& facts) {
  if (!facts.has_modules) return not_built(facts);
  if (!logged_refusal(facts).empty() || (is_added_module(facts) && (facts.secure_boot || facts.demands_signatures))) {
    return refused(facts, false);
  }
  return {Cause::not_loaded, "the amdgpu driver is not loaded",
          fmt::format(
              "run `modprobe amdgpu`{}; if that fails, {}",
              facts.firmware.empty() ? " after installing its firmware, since /lib/firmware/amdgpu holds nothing" : "",
              where_to_look(facts))};
}

void add_likeliest(const DriverFacts& facts, Faults& faults) {
  // Only some builds of the driver obey this one.
  const auto off = std::ranges::find_if(
      facts.rules, [](const ModuleRule& rule) { return has_word(rule, "options", "amdgpu", "modeset=0"); });
  for (const PciDevice& card : facts.cards) {
    if (!card.driver.empty() || std::ranges::count(faults, card.address, &DriverFault::card) != 0) continue;
    if (off != facts.rules.end() && !facts.others_work) return faults.push_back(blocked_by(*off));
    if (!facts.loaded) return faults.push_back(why_not_loaded(facts));
    faults.push_back(likeliest_fault(facts, card));
  }
}

}  // namespace

std::vector<DriverFault> explain_driver(const DriverFacts& facts) {
  Faults faults;
  const auto has_card_of = [&](std::string_view driver) {
    return std::ranges::count(facts.cards, driver, &PciDevice::driver) != 0;
  };
  if (facts.cards.empty() && !facts.others_work) {
    faults.push_back({Cause::no_card, "there is no AMD GPU on the PCI bus",
                      "check the card's seat and power, or pass it to this virtual machine; once `lspci -d 1002:` "
                      "shows it, run `modprobe amdgpu`"});
  }
  if (!faults.empty() || has_card_of("")) add_blocks(facts, faults);
  if (has_card_of("") && !facts.loaded) {
    if (facts.has_modules && facts.module_file.empty() && !facts.built_in) faults.push_back(not_built(facts));
    if (is_added_module(facts) && !logged_refusal(facts).empty()) faults.push_back(refused(facts, true));
  }
  if (has_card_of("amdgpu") && !facts.has_topology) {
    faults.push_back({Cause::no_kfd, "amdgpu runs without KFD, so its GPUs can draw and not compute",
                      "boot a kernel that was built with CONFIG_HSA_AMD"});
  }
  if (facts.others_work && !facts.has_kfd_node) {
    faults.push_back({Cause::no_node, "KFD is running, but /dev/kfd does not exist",
                      "in a container, pass /dev/kfd and /dev/dri in; on a host, reload amdgpu or reboot"});
  }
  const bool is_explained = !faults.empty();
  for (const PciDevice& card : facts.cards) {
    if (const auto fault = proven_fault(facts, card)) faults.push_back(*fault);
  }
  if (!is_explained) add_likeliest(facts, faults);
  return faults;
}

}  // namespace rocport::cli
