#include "core/host/pci.hpp"

#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::inline core {
namespace {

unsigned hex_value(std::string_view text) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  return parse_number<unsigned>(text, 16).value_or(0);
}

}  // namespace

PciDevice read_pci_device(const HostPaths& paths, const std::string& address) {
  PciDevice device{.address = address};
  const Fd folder = try_open(paths.pci_device(address), O_PATH | O_DIRECTORY);
  if (!folder) return device;
  const std::string uevent = read_attribute("uevent", folder.get()).value_or("");
  for (std::string_view value : split(uevent, '\n')) {
    const std::string_view key = take_field(value, '=');
    if (key == "DRIVER") device.driver = value;
    if (key == "PCI_CLASS") device.device_class = hex_value(value);
    if (key == "PCI_ID") {
      device.vendor = hex_value(take_field(value, ':'));
      device.device = hex_value(value);
    }
  }
  // Dumps hold either uevent or the single files.
  const auto fall_back = [&](unsigned& field, const char* file) {
    if (field == 0) field = hex_value(read_attribute(file, folder.get()).value_or(""));
  };
  fall_back(device.vendor, "vendor");
  fall_back(device.device, "device");
  fall_back(device.device_class, "class");
  if (const auto link = read_link("driver", folder.get())) device.driver = base_name(*link);
  return device;
}

std::vector<PciDevice> read_pci_gpus(const HostPaths& paths) {
  std::vector<PciDevice> gpus;
  for (const std::string& address : list_directory(paths.pci_device(""))) {
    PciDevice device = read_pci_device(paths, address);
    const unsigned base_class = device.device_class >> 16;
    if (base_class == 0x03 || base_class == 0x12 || device.driver == "amdgpu") gpus.push_back(std::move(device));
  }
  return gpus;
}

}  // namespace rocport::core
