#include "node/model.hpp"

#include <map>
#include <memory>

#include "core/host/pci.hpp"
#include "core/sys/error.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::node {
namespace {

std::string read_names(const std::string& file) {
  try {
    return read_file(file, 32 * kMiB);
  } catch (const Error&) {
    return "";
  }
}

// libdrm's own look-up needs an open render node, which wakes the GPU. Its lines are "740F,\t02,\tname".
std::string name_in_libdrm(const std::string& file, unsigned device, unsigned revision) {
  const std::string names = read_names(file);
  for (std::string_view line : split(names, '\n')) {
    const auto next_number = [&] { return parse_number<unsigned>(trim(take_field(line, ',')), 16); };
    if (next_number() == device && next_number() == revision) return std::string(trim(line));
  }
  return "";
}

std::string name_in_source(const std::string& usr, const std::string& alias) {
  const std::string entry = fmt::format("\n{}\n ID_MODEL_FROM_DATABASE=", alias);
  // The second is for a system whose /lib is not part of /usr.
  for (const char* lib : {"/lib", "/../lib"}) {
    const std::string text = read_names(usr + lib + "/udev/hwdb.d/20-pci-vendor-model.hwdb");
    if (const std::size_t at = text.find(entry); at != std::string::npos) {
      std::string_view rest = std::string_view(text).substr(at + entry.size());
      return std::string(take_field(rest, '\n'));
    }
  }
  return "";
}

// As in "Navi 21 [Radeon RX 6900 XT]": the chip, then what it is sold as.
std::string sold_as(std::string_view name) {
  if (name.ends_with(']') && contains(name, "[")) {
    name.remove_suffix(1);
    name.remove_prefix(name.rfind('[') + 1);
  }
  return std::string(name);
}

}  // namespace

HardwareDatabase hardware_database_source(const HostPaths& paths) {
  // The file has megabytes, and a host's cards are mostly alike.
  return [usr = paths.usr, known = std::make_shared<std::map<std::string, std::string>>()](const std::string& alias) {
    const auto [entry, is_new] = known->try_emplace(alias);
    if (is_new) entry->second = name_in_source(usr, alias);
    return entry->second;
  };
}

std::string name_model(const HostPaths& paths, const Gpu& gpu, const HardwareDatabase& database) {
  std::string name;
  const std::string revision = read_attribute(paths.pci_device(gpu.pci_address) + "/revision").value_or("");
  if (const auto number = revision.starts_with("0x") ? parse_number<unsigned>(revision.substr(2), 16) : std::nullopt) {
    name = name_in_libdrm(paths.usr + "/share/libdrm/amdgpu.ids", gpu.device_id, *number);
  }
  if (name.empty()) name = sold_as(database(fmt::format("pci:v{:08X}d{:08X}*", kAmdVendor, gpu.device_id)));
  return name.empty() ? fmt::format("{:04x}:{:04x}", kAmdVendor, gpu.device_id) : name;
}

}  // namespace rocport::node
