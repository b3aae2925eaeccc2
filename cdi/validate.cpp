#include "cdi/validate.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "cdi/spec.hpp"
#include "cdi/spec_file.hpp"
#include "core/sys/files.hpp"
#include "core/sys/text.hpp"

namespace rocport::cdi {
namespace {

std::vector<std::string> differences(const SpecFile& found, const SpecFile& wanted) {
  std::vector<std::string> gone;
  std::vector<std::string> lacking;
  std::vector<std::string> moved;
  std::vector<std::string> dangling;
  for (const CdiDevice& device : found.devices) {
    if (wanted.find(device.name) == nullptr) gone.push_back(device.name);
  }
  for (const CdiDevice& device : wanted.devices) {
    const CdiDevice* old = found.find(device.name);
    if (old == nullptr) lacking.push_back(device.name);
    if (old != nullptr && old->nodes != device.nodes) moved.push_back(device.name);
  }
  for (const std::string& path : found.host_paths) {
    if (!status_of(path)) dangling.push_back(path);
  }
  std::vector<std::string> texts;
  const auto add = [&](std::string_view what, const std::vector<std::string>& names) {
    if (!names.empty()) texts.push_back(fmt::format("{}: {}", what, first_few(names)));
  };
  add("needs paths that do not exist", dangling);
  add("names devices that are gone", gone);
  add("lacks devices", lacking);
  add("gives the wrong nodes for", moved);
  if (!found.calls_our_hook) texts.emplace_back("does not call rocport-hook, so it sets no owner and brings no ROCm");
  if (texts.empty() && found.content != wanted.content) {
    texts.emplace_back("differs from what `rocport cdi generate --output -` prints");
  }
  return texts;
}

std::vector<SpecFault> own_faults(const SpecFile& found, const SpecFile& wanted, const std::string& why_no_gpu) {
  const std::string path = printable(found.path);
  const std::string generate = found.path == kDefaultCdiSpec ? "" : " --output " + path;
  const std::string remedy = why_no_gpu.empty() ? fmt::format("run `rocport cdi generate{}`", generate) : why_no_gpu;
  if (!found.error.empty()) return {{found.error, remedy}};
  if (found.kind != kCdiKind) {
    return {{fmt::format("{} is of kind {}, not {}", path, quote(found.kind), kCdiKind), "name rocport's own spec"}};
  }
  std::vector<SpecFault> faults;
  for (const std::string& text : differences(found, wanted)) {
    faults.push_back({fmt::format("{} {}", path, text), remedy});
  }
  if (const auto status = status_of(found.path); status && (status->st_mode & (S_IROTH | S_IWOTH)) != S_IROTH) {
    faults.push_back(
        {fmt::format("{} has mode {:04o}; all should read it and only root write it", path, status->st_mode & 07777),
         remedy});
  }
  return faults;
}

// `rank` is that of the rival's folder, less that of ours.
SpecFault rival_fault(const SpecFile& rival, const SpecFile& wanted, std::ptrdiff_t rank) {
  const std::string path = printable(rival.path);
  const std::string remedy = fmt::format("remove {}, and whatever writes it", path);
  if (!rival.error.empty()) return {rival.error, fmt::format("repair or remove {}", path), false};
  std::vector<std::string> shared;
  std::vector<std::string> more;
  for (const CdiDevice& device : rival.devices) (wanted.find(device.name) ? shared : more).push_back(device.name);
  if (shared.empty()) {
    return {fmt::format("{} defines {} names that rocport does not keep current: {}", path, kCdiKind, first_few(more)),
            remedy, false};
  }
  const char* effect = rank == 0  ? "engines drop a name that two files of one folder define"
                       : rank > 0 ? "its folder ranks higher, so engines use it and not rocport's spec"
                                  : "its folder ranks lower, so engines use it whenever rocport's spec lacks a name";
  return {fmt::format("{} also claims {}; {}", path, first_few(shared), effect), remedy, rank >= 0};
}

}  // namespace

std::vector<SpecFault> validate_cdi_spec(const std::string& path, const WantedSpec& wanted) {
  const SpecFile fresh = wanted.text ? parse_spec_file(*wanted.text, path) : SpecFile();
  std::vector<SpecFault> faults = own_faults(read_spec_file(path), fresh, wanted.why_none);

  const std::vector<std::string> folders = standard_cdi_folders();
  const auto is_home = [&](const std::string& folder) { return same_path(folder, parent_of(path)); };
  const std::vector<std::string> searched =
      std::ranges::any_of(folders, is_home) ? folders : std::vector{parent_of(path)};
  const auto home = std::ranges::find_if(searched, is_home);
  for (auto folder = searched.begin(); folder != searched.end(); ++folder) {
    for (const SpecFile& other : read_spec_files({*folder})) {
      if (folder != home || base_name(other.path) != base_name(path)) {
        faults.push_back(rival_fault(other, fresh, folder - home));
      }
    }
  }
  return faults;
}

}  // namespace rocport::cdi
