#include "cli/vfio/hypervisor_settings.hpp"

#include <fmt/core.h>

#include <set>

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

// Nova matches an alias to a device that can do SR-IOV only if the alias says so.
const char* nova_device_type(const PciDevice& device, const HostPaths& paths) {
  const std::string folder = paths.pci_device(device.address);
  if (read_link(folder + "/physfn")) return "type-VF";
  return read_attribute(folder + "/sriov_totalvfs").value_or("0") == "0" ? "type-PCI" : "type-PF";
}

std::string nova_settings(const std::vector<PciCard>& cards, const HostPaths& paths) {
  std::string specs;
  std::set<std::string> aliases;
  std::set<std::string> flavors;
  for (const PciCard& card : cards) {
    std::vector<std::string> requests;
    for (const PciFunction& function : card.functions) {
      const std::string alias = fmt::format("amd-{:04x}", function.device);
      const std::string ids =
          fmt::format(R"("vendor_id": "{:04x}", "product_id": "{:04x}")", function.vendor, function.device);
      specs += fmt::format("device_spec = {{{}, \"address\": \"{}\"}}\n", ids, function.address);
      aliases.insert(fmt::format("alias = {{\"name\": \"{}\", {}, \"device_type\": \"{}\"}}\n", alias, ids,
                                 nova_device_type(function, paths)));
      requests.push_back(alias + ":1");
    }
    flavors.insert(
        fmt::format("openstack flavor set FLAVOR --property pci_passthrough:alias={}\n", join(requests, ",")));
  }
  return fmt::format(
      "# nova.conf on this host. The controllers need the alias lines too.\n[pci]\n{}{}\n"
      "# A flavor with one GPU\n{}",
      specs, join({aliases.begin(), aliases.end()}, ""), join({flavors.begin(), flavors.end()}, ""));
}

// Not managed: libvirt must not hand the function back to the host when the guest stops.
std::string libvirt_hostdev(std::string_view address) {
  const std::string_view domain = take_field(address, ':');
  const std::string_view bus = take_field(address, ':');
  const std::string_view slot = take_field(address, '.');
  return fmt::format(
      "<hostdev mode='subsystem' type='pci' managed='no'>\n"
      "  <source><address domain='0x{}' bus='0x{}' slot='0x{}' function='0x{}'/></source>\n"
      "</hostdev>\n",
      domain, bus, slot, address);
}

}  // namespace

std::string hypervisor_settings(const std::vector<PciCard>& cards, const HostPaths& paths) {
  std::string text = nova_settings(cards, paths) + "\n# libvirt, inside the domain's devices element\n";
  for (const PciCard& card : cards) {
    for (const PciFunction& function : card.functions) text += libvirt_hostdev(function.address);
  }
  return text;
}

}  // namespace rocport::cli
