#include "cli/vfio/rebinding.hpp"

#include <algorithm>

#include "cli/vfio/card.hpp"
#include "core/sys/deferred_signals.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/subprocess.hpp"
#include "core/sys/text.hpp"

namespace rocport::cli {
namespace {

struct Binding {
  std::string address;
  std::string driver;
  std::string driver_override;
};

std::string driver_folder(const HostPaths& paths, std::string_view driver) {
  return fmt::format("{}/bus/pci/drivers/{}", paths.sys, driver);
}

// The line end matters: alone, it is what clears an override.
void tell_kernel(const std::string& path, std::string_view value) {
  write_all(open_file(path, O_WRONLY | O_TRUNC).get(), fmt::format("{}\n", value), path);
}

Binding read_binding(const HostPaths& paths, const std::string& address) {
  const std::string path = paths.pci_device(address) + "/driver_override";
  const auto text = read_attribute(path);
  if (!text) fail_errno("cannot read {}", path);
  return {address, read_pci_device(paths, address).driver, *text == "(null)" ? "" : *text};
}

// An override does not load its driver.
void load_vfio(const HostPaths& paths) {
  if (status_of(driver_folder(paths, kVfioDriver))) return;
  const Finished modprobe = run_subprocess({"modprobe", std::string(kVfioDriver)}, std::chrono::minutes(1));
  if (!status_of(driver_folder(paths, kVfioDriver))) {
    fail("cannot load vfio-pci ({}); install this kernel's modules", printable(modprobe.errors));
  }
}

void hand_over(const HostPaths& paths, const Binding& old, Side side) {
  const bool to_vfio = side == Side::vfio;
  const std::string folder = paths.pci_device(old.address);
  if (to_vfio || old.driver_override == kVfioDriver) {
    tell_kernel(folder + "/driver_override", to_vfio ? kVfioDriver : "");
  }
  if (!old.driver.empty() && (old.driver == kVfioDriver) == to_vfio) return;
  if (!old.driver.empty()) tell_kernel(folder + "/driver/unbind", old.address);
  // This write succeeds even if the driver refuses the device.
  tell_kernel(paths.sys + "/bus/pci/drivers_probe", old.address);
  if ((read_pci_device(paths, old.address).driver == kVfioDriver) == to_vfio) return;
  if (to_vfio) fail("vfio-pci refused {}; see the kernel log", old.address);
  fail("vfio-pci took {} again; remove its id from vfio-pci.ids on the kernel's command line or in /etc/modprobe.d",
       old.address);
}

void put_back(const HostPaths& paths, const Binding& old) {
  const Binding now = read_binding(paths, old.address);
  const std::string folder = paths.pci_device(old.address);
  if (now.driver != old.driver && !now.driver.empty()) tell_kernel(folder + "/driver/unbind", old.address);
  if (now.driver_override != old.driver_override) tell_kernel(folder + "/driver_override", old.driver_override);
  if (now.driver != old.driver && !old.driver.empty()) {
    tell_kernel(driver_folder(paths, old.driver) + "/bind", old.address);
  }
}

// Goes on past a function that cannot be put back.
std::string roll_back(const HostPaths& paths, std::vector<Binding> touched) {
  std::ranges::reverse(touched);
  std::vector<std::string> stranded;
  for (const Binding& old : touched) {
    try {
      put_back(paths, old);
    } catch (const Error& error) {
      stranded.push_back(fmt::format("{} could not be put back ({})", old.address, error.what()));
    }
  }
  return stranded.empty() ? "Every function is back on its driver" : join(stranded, "; ") + "; a reboot restores it";
}

}  // namespace

void rebind(const HostPaths& paths, const std::vector<std::string>& addresses, Side side,
            const std::function<void()>& commit) {
  if (side == Side::vfio && !addresses.empty()) load_vfio(paths);
  const DeferredSignals deferred;
  std::vector<Binding> touched;
  try {
    for (const std::string& address : addresses) {
      hand_over(paths, touched.emplace_back(read_binding(paths, address)), side);
    }
    commit();
  } catch (const Error& error) {
    fail("{}. {}", error.what(), roll_back(paths, touched));
  }
}

}  // namespace rocport::cli
